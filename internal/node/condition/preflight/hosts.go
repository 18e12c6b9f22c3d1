package preflight

import (
	"context"

	"hyperpack/internal/node/runtime/cri"
)

// HostsFile checks for /etc/hosts, which a minimal image lacks. containerd copies it into every pod's sandbox.
func (h Host) HostsFile(context.Context) Finding {
	if h.Exists("/etc/hosts") {
		return Finding{}
	}
	return Failure("there is no /etc/hosts, without which containerd starts no pod",
		"run `echo 127.0.0.1 localhost >/etc/hosts`").doomsIf(h.Runtime.Name == cri.Containerd)
}
