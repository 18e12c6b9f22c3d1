package installtree

import (
	"path"
	"strconv"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/model/render"
)

// The units of `hyperkube node`.
const (
	// StartUnit waits for a kube-env, and is the only unit that is enabled from the start.
	// ConfigureUnit enables those that the node needs.
	StartUnit     = "hyperkube-configure.path"
	ConfigureUnit = "hyperkube-configure.service"
	ImagesUnit    = "hyperkube-load-images.service"
	MonitorUnit   = "hyperkube-monitor.service"
	NetworkUnit   = "hyperkube-network.service"
	BackupUnit    = "hyperkube-backup.service"
	BackupTimer   = "hyperkube-backup.timer"
	BalancerUnit  = component.Balancer + ".service"
)

// BackupCalendar is when BackupTimer fires, unless kube-env says otherwise.
const BackupCalendar = "*-*-* 03,15:00"

// BalancerUnused is the exit status with which the balancer stays stopped.
const BalancerUnused = 3

// SnapshotCommand is the command of `hyperkube node` that saves etcd's data when the release has been replaced.
const SnapshotCommand = "snapshot"

const snapshotDropIn = `# After an upgrade by a package or a system extension, etcd may start before the node's set-up does.
# With no snapshot it starts only within a minor version, where the old release can still read the data.
[Service]
ExecStartPre=+/` + Binary + ` node ` + SnapshotCommand + `
`

// CloseNetworkCommand is the command of `hyperkube node` that blocks pods' traffic until the network's agent runs.
const CloseNetworkCommand = "close-network"

const closeNetworkDropIn = `# After a boot, pods may start before the agent that enforces NetworkPolicy and masquerades them.
[Service]
ExecStartPre=-+/` + Binary + ` node ` + CloseNetworkCommand + `
`

const runtimes = "containerd.service crio.service docker.service cri-docker.service"

var nodeUnits = []struct{ name, text string }{
	{StartUnit, `[Unit]
Description=Wait for a kube-env
Wants=` + CredentialUnit + ` ` + MountsUnit + ` ` + RuntimeMountsUnit + ` ` + ResumeUnit + `

[Path]
PathExists=` + component.KubeEnvFile + `

[Install]
WantedBy=multi-user.target
`},
	{CredentialUnit, credentialUnit},
	{MountsUnit, mountsUnit("this Kubernetes node's data", "", afterMounts())},
	{RuntimeMountsUnit, mountsUnit("the container runtime's data", " --runtime", runtimes)},
	{ConfigureUnit, `[Unit]
Description=Set up this Kubernetes node from its kube-env
ConditionPathExists=` + component.KubeEnvFile + `
Wants=network-online.target
After=network-online.target ` + ImagesUnit + `
StartLimitIntervalSec=0

[Service]
Type=oneshot
# While it stays active, the path unit does not start it again.
RemainAfterExit=yes
ExecStart=/` + Binary + ` node configure
SyslogIdentifier=hyperkube-configure
Restart=on-failure
RestartSec=10s
`},
	{MonitorUnit, `[Unit]
Description=Keep this Kubernetes node working
ConditionPathExists=` + component.KubeEnvFile + `
After=kubelet.service
StartLimitIntervalSec=0

[Service]
Type=exec
Environment=DAEMON_ARGS=
EnvironmentFile=-/etc/default/hyperkube-monitor
ExecStart=/` + Binary + ` node monitor $DAEMON_ARGS
SyslogIdentifier=hyperkube-monitor
Restart=always
RestartSec=10s
OOMScoreAdjust=-997
NoNewPrivileges=yes
ProtectSystem=full
# It tells etcd, by a file beside its certificates, where members have moved.
ReadWritePaths=-` + component.ConfigDir + `
ProtectHome=yes

[Install]
WantedBy=multi-user.target
`},
	{ReconcileUnit, reconcileUnit},
	{ResumeUnit, resumeUnit},
	{NetworkUnit, `[Unit]
Description=Give pods a bridge network once kubeadm has registered this node
ConditionPathExists=` + component.KubeEnvFile + `
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart=/` + Binary + ` node network
SyslogIdentifier=hyperkube-network
Restart=on-failure
RestartSec=10s
`},
	{BackupTimer, `[Unit]
Description=Back the cluster up on a schedule

[Timer]
OnCalendar=` + BackupCalendar + `
AccuracySec=1s
# One that was missed while the machine was off is made up for.
Persistent=yes

[Install]
WantedBy=timers.target
`},
	{BackupUnit, `[Unit]
Description=Back the cluster up
ConditionPathExists=` + component.KubeEnvFile + `
After=remote-fs.target ` + ConfigureUnit + `

[Service]
Type=oneshot
ExecStart=/` + Binary + ` node backup
SyslogIdentifier=hyperkube-backup
TimeoutStartSec=11h
Nice=10
NoNewPrivileges=yes
`},
	{BalancerUnit, `[Unit]
Description=Relay this worker's requests to an API server that is ready
ConditionPathExists=` + component.ProxyKubeconfig + `
Wants=network-online.target
After=network-online.target
Before=kubelet.service kube-proxy.service
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart=/` + Binary + ` node balance
SyslogIdentifier=` + component.Balancer + `
Restart=always
# With this it says that no kubeconfig leads to it any more.
SuccessExitStatus=` + strconv.Itoa(BalancerUnused) + `
RestartPreventExitStatus=` + strconv.Itoa(BalancerUnused) + `
RestartSec=1s
OOMScoreAdjust=-997
NoNewPrivileges=yes
CapabilityBoundingSet=
ProtectSystem=full
ProtectHome=yes

[Install]
WantedBy=multi-user.target
`},
	{ImagesUnit, `[Unit]
Description=Load the release's images into the container runtime
ConditionPathExists=` + component.KubeEnvFile + `
# Ordering only: the loader may restart the runtime, and must outlive that.
After=` + runtimes + `
Before=kubelet.service

[Service]
Type=oneshot
RemainAfterExit=yes
Environment=DAEMON_ARGS=
EnvironmentFile=-/etc/default/hyperkube-load-images
ExecStart=/` + Binary + ` node load-images $DAEMON_ARGS
SyslogIdentifier=hyperkube-load-images

[Install]
WantedBy=multi-user.target
`},
}

// Units returns every unit of the release, in the order in which to stop them.
func Units(release *releaseinfo.Release) []string {
	var names []string
	for _, unit := range nodeUnits {
		names = append(names, unit.name)
	}
	for _, c := range release.Servers() {
		names = append(names, c.Unit())
	}
	return names
}

func unitFiles(release *releaseinfo.Release) ([]fstree.Entry, error) {
	entries, err := render.Units(release, UnitDir)
	if err != nil {
		return nil, err
	}
	for _, unit := range nodeUnits {
		entries = append(entries, fstree.File(path.Join(UnitDir, unit.name), 0o644, fstree.Text(unit.text)))
	}
	if release.Has(component.Etcd) {
		entries = append(entries, fstree.File(UnitDir+"/etcd.service.d/10-hyperkube-snapshot.conf", 0o644, fstree.Text(snapshotDropIn)))
	}
	if release.Has(component.Kubelet) {
		entries = append(entries, fstree.File(UnitDir+"/kubelet.service.d/10-hyperkube-network.conf", 0o644, fstree.Text(closeNetworkDropIn)))
	}
	preset := "# On a first boot systemd enables every unit that no preset names. kube-env chooses among these.\n"
	for _, name := range Units(release) {
		if name != StartUnit {
			preset += "disable " + name + "\n"
		}
	}
	return append(entries,
		fstree.File("usr/lib/systemd/system-preset/50-hyperkube.preset", 0o644, fstree.Text(preset)),
		fstree.Symlink(path.Join(UnitDir, "multi-user.target.wants", StartUnit), "../"+StartUnit)), nil
}
