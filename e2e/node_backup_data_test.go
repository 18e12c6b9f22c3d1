//go:build e2e

package e2e

import (
	"os"
	"strings"
	"testing"
	"time"

	"hyperpack/e2e/testnode"
)

const (
	etcdMember = "/var/lib/etcd/member"
	etcdWaits  = "the cluster's data is gone from /var/lib/etcd, and etcd waits for it"
)

// bootWithoutData restarts a control plane without etcd's folder, and waits until etcd itself has refused to start.
// It returns a function that brings the folder back, and waits for the node to set itself up.
func bootWithoutData(t testing.TB, n *testnode.Node) (bringBack func()) {
	t.Helper()
	n.PowerCut()
	if err := os.Rename(n.Path(etcdMember), n.Path("/root/member")); err != nil {
		t.Fatal(err)
	}
	n.Boot()
	n.Await(etcdWaits, "sh", "-c", "journalctl --boot --unit=etcd | tail -n 20; tail -qn 1 /var/log/pods/kube-system_etcd-*/etcd/*.log || true")
	return func() {
		t.Helper()
		if _, err := os.Stat(n.Path(etcdMember)); err == nil {
			t.Fatal("etcd has made new data")
		}
		n.Run("mv", "/root/member", etcdMember)
		awaitSetup(n)
	}
}

// wantNoBackupOntoTheRootDisk unmounts the node's folder for backups, which is a bind mount of disk.
func wantNoBackupOntoTheRootDisk(t testing.TB, n *testnode.Node, disk, dir string) {
	t.Helper()
	n.Await("", "umount", dir)
	wantRefusal(t, n, dir+" is not mounted", "hyperkube", "node", "backup")
	wantText(t, "the findings", n.Shell("hyperkube node check | grep '^warn *backups'"), dir+" is not mounted")
	if found := n.Run("ls", "-A", dir); found != "" {
		t.Errorf("the root disk has %s", found)
	}
	n.Run("mount", "--bind", disk, dir)
}

// mountDisk gives a folder a mount that no boot brings back. Its files move to the disk, and a copy stays below.
func mountDisk(n *testnode.Node, dir string) (disk string) {
	disk = "/srv/disks" + strings.ReplaceAll(dir, "/", "-")
	n.Shell("mkdir -p " + dir + "; test -d " + disk + " || cp --archive " + dir + " " + disk + "; mount --bind " + disk + " " + dir)
	return disk
}

func TestLongDataReturnsWithItsDisk(t *testing.T) {
	t.Parallel()
	master, worker := nodeWithBundle(t, dist(t)), nodeWithBundle(t, dist(t))
	testnode.Link(master, worker)
	const backups, reach = "/srv/backups", 2 * 15 * time.Second
	env := []string{controlPlane, "KUBE_BACKUP_SCHEDULE: '*:*:0/15'", "KUBE_BACKUP_KEEP: 2", "KUBE_BACKUP_DIR: " + backups}
	configureNode(master, env...)
	configureNode(worker, "KUBERNETES_MASTER_NAME: "+master.IP, "KUBE_JOIN_TOKEN: "+master.Run("hyperkube", "node", "token"))
	deployWeb(master, worker)
	makeSecret(master, "saved")
	master.Await("2", "sh", "-c", "ls "+backups+" | wc -l")
	workload := func(n *testnode.Node) string {
		return n.Kubectl("get", "pods", "--output=jsonpath={.items[*].status.containerStatuses[*].containerID}")
	}
	container := workload(master)
	_, id, _ := strings.Cut(container, "://")
	processes := func(n *testnode.Node) string { return n.Shell("grep -l " + id + " /proc/[0-9]*/cgroup || true") }
	running := processes(worker)
	if id == "" || running == "" {
		t.Fatalf("the container %q has no process", container)
	}
	wantWhole := func(t *testing.T) {
		t.Helper()
		n := master.For(t)
		wantSecret(t, n, "saved", true)
		runNewPod(n, worker.For(t), "new")
		n.Kubectl("delete", "pod,service", "new", "--now")
		if now := workload(n); now != container || processes(worker.For(t)) != running {
			t.Errorf("the worker's container was %s, and is now %s, or has other processes", container, now)
		}
	}
	// stayDown lets the timer fire for longer than its backups reach. A test node has no timers.target to start it.
	stayDown := func(t *testing.T) {
		t.Helper()
		n := master.For(t)
		good := n.Run("ls", backups)
		n.Run("systemctl", "start", "hyperkube-backup.timer")
		time.Sleep(reach + reach/2)
		if now := n.Run("ls", backups); now != good || len(strings.Fields(good)) < 2 {
			t.Errorf("the backups were %q, and are now %q", good, now)
		}
		if _, err := n.Try("hyperkube", "etcdctl", "endpoint", "health"); err == nil {
			t.Error("an etcd runs")
		}
	}

	step(t, "as a pod, etcd waits for its folder", func(t *testing.T) {
		n := master.For(t)
		bringBack := bootWithoutData(t, n)
		stayDown(t)
		n.Await("etcd does not answer", "sh", "-c", "hyperkube node check | grep '^warn *backups'")
		bringBack()
		wantWhole(t)
	})
	step(t, "as a unit too", func(t *testing.T) {
		n := master.For(t)
		configureNode(n, append(env, "KUBE_MODE: units")...)
		bootWithoutData(t, n)()
		wantWhole(t)
	})
	step(t, "the node waits for its mounts, whatever is below them", func(t *testing.T) {
		n, dirs := master.For(t), []string{"/etc/kubernetes", "/var/lib/hyperkube", "/var/lib/etcd"}
		n.Run("systemctl", "stop", "hyperkube-backup.timer", "hyperkube-backup.service", "kube-apiserver")
		n.Run("systemctl", "stop", "etcd")
		// Below etcd's mount an old copy stays, on which it could start. The others have nothing there.
		for _, dir := range dirs {
			mountDisk(n, dir)
		}
		n.Run("hyperkube", "node", "configure")
		n.Kubectl("create", "configmap", "only-on-the-disk")
		n.PowerCut()
		for _, dir := range dirs[:2] {
			if err := os.RemoveAll(n.Path(dir)); err != nil {
				t.Fatal(err)
			}
		}
		n.Boot()
		n.Await("is not mounted", "sh", "-c", "hyperkube node check | grep '^fail *mounts'")
		stayDown(t)
		t.Log(n.Shell("hyperkube node status 2>&1 || true"))
		for _, dir := range dirs {
			mountDisk(n, dir)
		}
		awaitSetup(n)
		n.Kubectl("get", "configmap", "only-on-the-disk")
		wantWhole(t)
	})
}

func TestLongAMemberWaitsForItsData(t *testing.T) {
	t.Parallel()
	first, second := nodeWithBundle(t, dist(t)), nodeWithBundle(t, dist(t))
	testnode.Link(first, second)
	configureNode(first, controlPlane, "KUBE_MODE: units")
	configureNode(second, append(joinLines(first, controlPlaneToken(first)), "KUBE_MODE: units")...)
	makeSecret(first, "saved")

	step(t, "it does not join again empty", func(t *testing.T) {
		n := second.For(t)
		bootWithoutData(t, n)()
		wantMembers(n, first, second)
		wantSecret(t, n, "saved", true)
	})
	step(t, "after a reset it makes a new cluster", func(t *testing.T) {
		n := second.For(t)
		n.Run("hyperkube", "node", "reset", "--yes")
		configureNode(n, controlPlane, "KUBE_MODE: units")
		wantRefusal(t, n, "NotFound", "hyperkube", "kubectl", "get", "secret", "saved")
	})
	step(t, "a lone one whose data is lost returns from a backup", func(t *testing.T) {
		n := second.For(t)
		first.PowerCut()
		makeSecret(n, "later")
		n.Run("hyperkube", "node", "backup", "/root/cluster.tar.zst")
		bootWithoutData(t, n)
		t.Log(restoreCluster(n))
		wantSecret(t, n, "later", true)
	})
}
