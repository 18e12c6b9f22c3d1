//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

// volumeWriter is a pod with a claim, and with a folder of the host's that is not the node's to empty.
const volumeWriter = `apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: rows}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: writer}
spec:
  terminationGracePeriodSeconds: 0
  containers:
  - name: writer
    image: %q
    command: [sh, -c, "echo rows >/rows/file; exec busybox httpd -f"]
    volumeMounts: [{name: rows, mountPath: /rows}, {name: host, mountPath: /host, subPath: theirs}]
  volumes: [{name: rows, persistentVolumeClaim: {claimName: rows}}, {name: host, hostPath: {path: /root/host}}]
`

// killUninstallOnce kills an uninstall as soon as a shell condition holds.
func killUninstallOnce(t *testing.T, n *testnode.Node, condition string) {
	t.Helper()
	atLength(t, n, `hyperkube node uninstall --yes & pid=$!
		until `+condition+`; do kill -0 $pid; sleep 0.01; done
		kill -KILL $pid; wait $pid || echo "ended with $?"`, "ended with 137")
}

func TestLongUninstallOfABareNode(t *testing.T) {
	t.Parallel()
	n := testnode.Start(t, testnode.BareDebian12)
	n.WriteFile("/root/host/theirs/file", "theirs", 0o644)
	n.WriteFile("/srv/shared/hyperkube-other-20270101T030000Z.tar.zst", "another node's", 0o644)
	fresh := diskOf(t, n)
	runInstaller(n, runtimeDist(t), wholeCluster, "KUBE_BACKUP_DIR: /srv/shared", "KUBE_BACKUP_SCHEDULE: daily")
	n.Copy(testnode.WorkloadArchive(t), "/root/workload.tar")
	n.Run("hyperkube", "node", "load-images", "/root/workload.tar")
	n.WriteFile("/root/writer.yaml", fmt.Sprintf(volumeWriter, testnode.WorkloadImage), 0o644)
	n.Kubectl("apply", "--namespace=kube-system", "--filename=/root/writer.yaml")
	n.Await("rows", "sh", "-c", "cat /var/lib/hyperkube/volumes/*/file")
	n.Run("systemctl", "start", "hyperkube-backup")

	wantRefusal(t, n, "THE VOLUMES AND THE BACKUPS", "hyperkube", "node", "uninstall", "--purge")
	n.Run("hyperkube", "node", "status")
	killUninstallOnce(t, n, "test ! -e /etc/kubernetes/kube-env")
	killUninstallOnce(t, n, "test ! -e /var/lib/hyperkube/node.json")
	killUninstallOnce(t, n, "test ! -e /usr/lib/systemd/system/hyperkube-configure.path")
	atLength(t, n, "hyperkube node uninstall --yes", "/var/lib/hyperkube/volumes/pvc-", "/srv/shared/hyperkube-"+n.Name, "hyperkube is uninstalled")
	n.Shell("test ! -e /usr/bin/hyperkube; test ! -e /usr/lib/hyperkube; grep rows /var/lib/hyperkube/volumes/*/file")

	atLength(t, n, "/root/hyperkube.run; hyperkube node uninstall --yes --purge", "hyperkube is uninstalled")
	wantFresh(t, n, fresh)
	wantText(t, "the host's file", n.Run("cat", "/root/host/theirs/file"), "theirs")

	wantText(t, "the result", runInstaller(n, runtimeDist(t), wholeCluster, hardening), "is Ready")
	n.Reboot()
	n.Await("", "hyperkube", "node", "check")
	atLength(t, n, "hyperkube node uninstall --yes --purge")
	wantFresh(t, n, fresh)
}

func TestLongUninstallOnTheHostsRuntime(t *testing.T) {
	t.Parallel()
	n := testnode.Start(t, testnode.Containerd)
	n.LoadWorkload()
	const listImages = "ctr --namespace=k8s.io images list | awk '{ print $1, $NF }'"
	n.Await("sha256:", "ctr", "--namespace=k8s.io", "images", "list", "--quiet")
	fresh, images := diskOf(t, n), n.Shell(listImages)
	copyInstaller(n, dist(t), "bundle.tar.zst")
	n.Run("/root/hyperkube", "node", "install", "/root/bundle.tar.zst")
	configureNode(n, controlPlane, "KUBE_REGISTRY_MIRRORS: far.test=http://"+mirrorAddress, "HTTPS_PROXY: http://127.0.0.1:3128")
	deployWeb(n, n)
	atLength(t, n, "hyperkube node uninstall --yes --purge", "hyperkube is uninstalled")
	wantFresh(t, n, fresh)
	if now := n.Shell(listImages); now != images {
		t.Errorf("the images were\n%s\nand are\n%s", images, now)
	}

	n.Copy(formIn(t, repack(t, "", "--only", "deb"), "*.deb"), "/root/hyperkube.deb")
	n.Run("dpkg", "--install", "/root/hyperkube.deb")
	wantText(t, "the result", configureNode(n, controlPlane, "KUBE_MODE: units"), "is Ready")
	atLength(t, n, "hyperkube node uninstall --yes --purge; test -x /usr/bin/kubelet", "run `apt-get purge hyperkube`")
	n.Run("apt-get", "purge", "--yes", "hyperkube")
	if left := n.Shell("find /etc /usr /var/lib -xdev -name '*kube*' -not -path '/var/lib/containerd/*'; " + listImages); left != images {
		t.Errorf("after the package is removed there is:\n%s", left)
	}
}

func TestLongUninstallOfAMember(t *testing.T) {
	t.Parallel()
	first, n := nodeWithBundle(t, dist(t)), testnode.Start(t, testnode.Containerd)
	testnode.Link(first, n)
	fresh := diskOf(t, n)
	configureNode(first, controlPlane)
	copyInstaller(n, dist(t), "bundle.tar.zst")
	n.Run("/root/hyperkube", "node", "install", "/root/bundle.tar.zst")
	configureNode(n, controlPlane, "KUBERNETES_MASTER_NAME: "+first.IP, "KUBE_JOIN_TOKEN: "+first.Run("hyperkube", "node", "token", "--control-plane"))
	atLength(t, n, "hyperkube node uninstall --yes --purge", "leaves its cluster", "hyperkube is uninstalled")
	wantFresh(t, n, fresh)
	if members := first.Run("hyperkube", "etcdctl", "member", "list"); strings.Contains(members, n.IP) {
		t.Errorf("etcd still has it:\n%s", members)
	}
	first.Kubectl("create", "configmap", "still-writable")
}
