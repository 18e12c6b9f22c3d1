package bundledruntime

import (
	"fmt"
	"slices"
	"strings"

	"hyperpack/internal/model/bundled"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

const (
	// DropIns are the operator's settings.
	DropIns = "/etc/containerd/conf.d/*.toml"
	// ConfigFile holds the settings that DropIns may change.
	ConfigFile = state.RuntimeDir + "/config.toml"
	// FixedFile holds those that they may not.
	FixedFile = state.RuntimeDir + "/fixed.toml"
	// mirrorsDir and anyMirrorDir are apart from the operator's folders, which a containerd of the host's reads too.
	// The first comes before those. The second has the mirror for every registry, and so comes after them.
	mirrorsDir   = state.RuntimeDir + "/certs.d"
	anyMirrorDir = state.RuntimeDir + "/default-certs.d"
	// startedFile holds a digest of all that the daemon was last started from.
	startedFile = state.RuntimeDir + "/started"

	binDir = cri.BundledPrograms + "/" + bundled.BinDir
	// legacyDir holds, on a kernel with no nftables, iptables commands that come before those of toolsDir.
	legacyDir = state.RuntimeDir + "/legacy"
	toolsDir  = cri.BundledPrograms + "/" + bundled.ToolsDir

	hostPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// ToolsPath ends a PATH on which the host's firewall programs win, since its rules are in their back end.
	ToolsPath = hostPath + ":" + legacyDir + ":" + toolsDir

	// SocketVariable tells hyperkube's kubelet where cAdvisor finds containerd.
	SocketVariable = "HYPERKUBE_CADVISOR_CONTAINERD"

	header        = "# Written by `hyperkube node configure`; changes here are overwritten.\n"
	systemdDriver = "SystemdCgroup = true"
)

const unitText = header + `[Unit]
Description=containerd, as the installed hyperkube release carries it
After=network.target dbus.service
Before=kubelet.service hyperkube-load-images.service
RequiresMountsFor=` + state.RuntimeDir + ` ` + state.RuntimeStore + `
StartLimitIntervalSec=0

[Service]
Type=notify
Environment=PATH=` + binDir + `:` + ToolsPath + `
ExecStart=` + binDir + `/` + bundled.Containerd + ` --config=` + ConfigFile + `
SyslogIdentifier=hyperkube-containerd
# The shims, and so the pods, outlive the daemon.
KillMode=process
Delegate=yes
Restart=always
RestartSec=2s
TimeoutStartSec=10min
LimitNPROC=infinity
# Pods inherit this. systemd's default would give them 1,024 files.
LimitNOFILE=1048576
TasksMax=infinity
OOMScoreAdjust=-999

[Install]
WantedBy=multi-user.target
`

const configText = header + `# Yours go in ` + DropIns + `.
version = 4
imports = ["` + DropIns + `", "` + FixedFile + `"]
# It would make /opt/containerd, and put the programs there before the release's.
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.cri.v1.images"]
  # The other way to pull cannot read a config_path of several folders.
  use_local_image_pull = true

[plugins."io.containerd.cri.v1.runtime"]
  # Only the summary API's usageNanoCores is made of these. The default wakes every pod's shim each second.
  stats_collect_period = "1m"

[plugins."io.containerd.cri.v1.runtime".cni]
  bin_dirs = ["/opt/cni/bin", "` + component.CNIDir + `"]

[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
`

const fixedText = header + `# Read last, so that a file meant for the host's containerd cannot lead this one into its folders.
version = 4
root = "` + state.RuntimeStore + `"
state = "` + cri.BundledState + `"

[plugins."io.containerd.server.v1.grpc"]
  address = %[1]q

[plugins."io.containerd.server.v1.ttrpc"]
  address = "%[1]s.ttrpc"

[plugins."io.containerd.shim.v1.manager"]
  socket_dir = "` + cri.BundledState + `/s"

[plugins."io.containerd.nri.v1.nri"]
  socket_path = "` + cri.BundledState + `/nri.sock"

[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.runc.options]
  Root = "` + cri.BundledState + `/runc"
  SystemdCgroup = %[2]t
`

// daemonFiles returns those that the daemon reads when it starts.
func daemonFiles(spec Spec, systemdCgroup bool, configPath string) []machine.WriteFile {
	fixed := fmt.Sprintf(fixedText, cri.Bundled().Endpoint.Socket(), systemdCgroup)
	if spec.Sandbox != "" {
		fixed += fmt.Sprintf("\n[plugins.\"io.containerd.cri.v1.images\".pinned_images]\n  sandbox = %q\n", spec.Sandbox)
	}
	if len(spec.Mirrors) > 0 {
		fixed += fmt.Sprintf("\n[plugins.\"io.containerd.cri.v1.images\".registry]\n  config_path = %q\n", configPath)
	}
	return []machine.WriteFile{
		{Path: FixedFile, Data: fixed, Mode: 0o644},
		{Path: ConfigFile, Data: configText, Mode: 0o644},
		{Path: cri.BundledUnitFile, Data: unitText, Mode: 0o644},
	}
}

// serverFiles returns the drop-ins of the servers that run iptables and nft.
func serverFiles() []machine.WriteFile {
	dropIn := func(server string, variables ...string) machine.WriteFile {
		return machine.WriteFile{
			Path: "/etc/systemd/system/" + server + ".service.d/05-hyperkube-runtime.conf", Mode: 0o644,
			Data: header + "[Service]\nEnvironment=" + strings.Join(variables, " ") + "\n",
		}
	}
	return []machine.WriteFile{
		dropIn(component.Kubelet, "PATH="+ToolsPath, SocketVariable+"="+cri.Bundled().Endpoint.Socket()),
		dropIn(component.Proxy, "PATH="+ToolsPath),
	}
}

// HostHas reports whether the host has a program of its own, which stays when the bundled ones are removed.
func HostHas(m *machine.Machine, program string) bool {
	return slices.ContainsFunc(strings.Split(hostPath, ":"), func(dir string) bool { return m.Exists(dir + "/" + program) })
}
