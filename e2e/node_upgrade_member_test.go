//go:build e2e

package e2e

import "testing"

// TestLongAMemberReturnsToItsBackup follows docs/operator/upgrades.md, on a control plane that has given out a token for another.
func TestLongAMemberReturnsToItsBackup(t *testing.T) {
	t.Parallel()
	const dir = "/var/lib/hyperkube/before-upgrade"
	n, next := nodeWithBundle(t, dist(t)), repack(t, "revision: 2\n", "--only=bundle")
	file := dir + "/" + readRelease(t, dist(t)).Tag + ".backup"
	n.Copy(bundleIn(next), "/root/next.tar.zst")
	configureNode(n, controlPlane, "KUBE_MODE: units")
	controlPlaneToken(n)
	addConfigMap(n, "before")

	step(t, "an install takes a backup", func(t *testing.T) {
		n := n.For(t)
		atLength(t, n, "hyperkube node install /root/next.tar.zst", "backing the cluster up to "+file)
		addConfigMap(n, "after")
	})
	step(t, "etcd's unit does not start on a new minor version until it has one", func(t *testing.T) {
		n := n.For(t)
		// The record is made that of an older minor version, as after a package's upgrade. The disk is too small.
		stopMonitor(n)
		n.Shell(`systemctl stop kube-apiserver; systemctl stop etcd; cp ` + file + ` /root/kept.backup
			sed -i -E 's/"(tag|kubernetes)": "[^"]*"/"\1": "v1.0.0"/' /var/lib/hyperkube/node.json
			mount -t tmpfs -o size=1m tmpfs ` + dir + `; ! systemctl start etcd`)
		n.Await("etcd does not start on", "journalctl", "--unit=etcd", "--lines=50")
		n.Shell("! systemctl is-active --quiet etcd && umount --lazy " + dir)
		n.Await("", "systemctl", "is-active", "etcd")
		n.Shell("test -s " + dir + "/v1.0.0.backup; systemctl start kube-apiserver; mv /root/kept.backup " + file)
	})
	step(t, "the backup outlives a reset, and the old release restores it", func(t *testing.T) {
		n := n.For(t)
		atLength(t, n, "hyperkube node reset --yes --force", file+": ")
		atLength(t, n, "hyperkube node rollback; hyperkube node restore --yes "+file)
		wantConfigMaps(t, n, "before")
		wantRunning(t, n, dist(t), "etcd", "kube-apiserver")
	})
}
