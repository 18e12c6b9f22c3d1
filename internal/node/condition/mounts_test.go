package condition

import (
	"testing"

	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/mounts"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/runningnode"
)

func TestAMountThatIsMissingIsNamed(t *testing.T) {
	const table = "/proc/self/mountinfo"
	n := runningnode.New(t, "")
	unmounted := n.Text(table)
	n.Write(table, unmounted+"30 22 8:1 / /var/lib/etcd rw - ext4 /dev/sdb1 rw\n31 22 8:2 / /mnt rw - ext4 /dev/sdb2 rw\n")
	n.Must(n.Apply(t.Context(), backup.Record{Dir: "/mnt/safe"},
		state.MountsFile.Set(mounts.Locate(n.Machine, desired.Folders(n.Machine, n.Plan)...)),
		state.BackupMountFile.Set(mounts.Locate(n.Machine, state.Folder{Path: "/mnt/safe"}))))
	wantFinding(n, "mounts", "ok: at boot the node waits for /var/lib/etcd")
	wantFinding(n, "backups", "ok")
	mounted := n.Text(table)
	n.Write(table, mounted+"32 22 8:3 / /var/lib/kubelet rw - ext4 /dev/sdb3 rw\n")
	wantFinding(n, "mounts", "warn: /var/lib/kubelet has been mounted over")
	n.Write(table, mounted)
	n.Write("/etc/fstab", "UUID=1 /var/lib/kubelet ext4 defaults 0 2\n")
	wantFinding(n, "mounts", "warn: /var/lib/kubelet is not mounted yet, and would hide")
	n.Write(table, unmounted)
	wantFinding(n, "mounts", "fail: /var/lib/etcd is not mounted")
	wantFinding(n, "backups", "warn: backups fail because /mnt is not mounted")
}
