package installtree

import "hyperpack/internal/model/component"

// At boot, a node's services wait for the mounts that hold its folders.
const (
	// MountsFile lists those. It is in /etc itself, since any of the node's own folders may be what is missing.
	MountsFile = "/etc/hyperkube-mounts.json"
	// MountsUnit runs `hyperkube node MountsCommand`. RuntimeMountsUnit waits only for the folder of the
	// host's runtime, which may have other work than the node's.
	MountsUnit        = "hyperkube-mounts.service"
	RuntimeMountsUnit = "hyperkube-runtime-mounts.service"
	MountsCommand     = "await-mounts"
)

// mountsUnit only orders. With RequiresMountsFor, a disk that comes after its time-out would start nothing.
func mountsUnit(what, flags, before string) string {
	return `[Unit]
Description=Wait for the mounts that hold ` + what + `
ConditionPathExists=` + MountsFile + `
Before=` + before + `

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/` + Binary + ` node ` + MountsCommand + flags + `
TimeoutStartSec=infinity
SyslogIdentifier=hyperkube-mounts
StandardError=journal+console
`
}

// afterMounts are the units that read or write the node's folders.
func afterMounts() string {
	names := CredentialUnit + " " + ConfigureUnit + " " + ImagesUnit + " " + MonitorUnit + " " + BackupUnit + " " + BalancerUnit +
		" hyperkube-containerd.service"
	for _, c := range component.Servers() {
		names += " " + c.Unit()
	}
	return names
}
