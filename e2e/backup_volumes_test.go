//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

// backupKey returns a file with a secret key from Debian's age, and the kube-env line that encrypts backups to it.
func backupKey(t *testing.T) (file, line string) {
	testnode.Require(t, "age", "age-keygen", "zstd")
	file = filepath.Join(t.TempDir(), "key.txt")
	run(t, "age-keygen", "-o", file)
	return file, "KUBE_BACKUP_RECIPIENTS: " + strings.TrimSpace(run(t, "age-keygen", "-y", file))
}

// unpackByHand opens a backup with other people's programs, and returns the folder.
func unpackByHand(t *testing.T, key, file string) string {
	dir := t.TempDir()
	run(t, "bash", "-o", "pipefail", "-c", `age --decrypt --identity "$0" "$1" | tar --zstd -x -C "$2"`, key, file, dir)
	return dir
}

// describeFolder prints all that a restore must keep of the folder $0.
const describeFolder = `export LC_ALL=C; cd "$0"; find . -type f -printf '%p %U:%G %m %n %s %T@\n' -o -type l -printf '%p %U:%G %l\n' -o -printf '%p %y %U:%G %m\n' | sort
find . -type f -size -8M -exec cksum {} + | sort; find . -type f -size +8M -printf '%p %b\n' | awk '{print $1, $2 < 1000 ? "sparse" : "full"}' | sort`

// fillVolume gives the pod keeper's volume one file of each kind, and returns its folder and how that looks.
func fillVolume(master, holder *testnode.Node) (folder, looks string) {
	apply(master, fmt.Sprintf(keeperManifest, holder.Name, testnode.WorkloadImage))
	master.Await("", "kubectl", "exec", "keeper", "--", "sh", "-ec", `cd /kept; echo my data >file`)
	folder = keptFolder(master)
	master.Kubectl("exec", "keeper", "--", "sh", "-ec", `cd /kept; busybox ln file hard; busybox ln -s /etc/kubernetes out
		busybox mkdir inner; echo end | busybox dd of=inner/sparse bs=1M seek=64
		# The kubelet adds these bits for fsGroup whenever a pod starts.
		busybox chmod 0660 file inner/sparse; busybox chmod 2770 inner`)
	return folder, holder.Run("sh", "-ec", describeFolder, folder)
}

// wantVolumeBack requires the data of the backup in the pod, and the later data aside.
func wantVolumeBack(t *testing.T, master, holder *testnode.Node, folder, looks string) {
	t.Helper()
	master.Await("my data", readKept...)
	if now := holder.Run("sh", "-ec", describeFolder, folder); now != looks {
		t.Errorf("the volume was\n%s\nand is\n%s", looks, now)
	}
	wantText(t, "the data that was set aside", holder.Shell("cat /var/lib/hyperkube/volumes/before-restore-*/*/file"), "later data")
}
