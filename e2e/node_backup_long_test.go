//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

// killRestore starts a restore, and kills it when the test for this file holds.
func killRestore(n *testnode.Node, when string) {
	n.Shell(`hyperkube node restore --yes /root/cluster.tar.zst >/root/restore.log 2>&1 &
		until ` + when + `; do kill -0 $! || { cat /root/restore.log; exit 1; }; done; kill -KILL $!; wait $! || true`)
}

func TestLongBackupAndRestore(t *testing.T) {
	t.Parallel()
	first, worker := nodeWithBundle(t, dist(t)), nodeWithBundle(t, dist(t))
	testnode.Link(first, worker)
	const policy = "/etc/audit/policy.yaml"
	first.WriteFile(policy, "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: None}]\n", 0o644)
	env := []string{wholeCluster, "KUBE_BUILTINS: dns, network", "NODE_IP: " + first.IP, "KUBERNETES_MASTER_NAME: " + first.IP,
		"KUBE_APISERVER_ARGS: --audit-policy-file=" + policy}
	configureNode(first, append(env, "KUBE_ENCRYPT_SECRETS: false", "KUBE_BACKUP_SCHEDULE: '*:*:0/5'", "KUBE_BACKUP_KEEP: 2", "KUBE_BACKUP_DIR: /srv/backups")...)
	configureNode(worker, "KUBERNETES_MASTER_NAME: "+first.IP, "KUBE_JOIN_TOKEN: "+first.Run("hyperkube", "node", "token"))
	worker.LoadWorkload()

	t.Run("the timer keeps the newest two, and check tells of a failure", func(t *testing.T) {
		n := first.For(t)
		oldest := strings.Fields(n.Await(".tar.zst", "ls", "/srv/backups"))[0]
		n.Await("2", "sh", "-c", "test ! -e /srv/backups/"+oldest+" && ls /srv/backups | wc -l")
		n.Await("the last is /srv/backups/", "sh", "-c", "hyperkube node check | grep '^ok *backups'")
		n.Shell("mount -t tmpfs -o size=1m full /srv/backups")
		t.Log(n.Await("MiB free", "sh", "-c", "hyperkube node check | grep '^warn *backups'"))
		n.Shell("umount --lazy /srv/backups")
		n.WriteFile("/root/bad-env", testnode.KubeEnv(append(env, "KUBE_BACKUP_SCHEDULE: twice a day")...), 0o644)
		wantRefusal(t, n, "KUBE_BACKUP_SCHEDULE", "hyperkube", "node", "configure", "--env=/root/bad-env")
	})
	t.Run("encryption that is turned on later reaches the Secrets that exist", func(t *testing.T) {
		n := first.For(t)
		makeSecret(n, "old")
		// Together these are more than one answer may hold.
		n.Shell(`head -c 1000000 /dev/urandom >/root/large
			for i in 1 2 3 4; do hyperkube kubectl create secret generic large$i --from-file=/root/large; done`)
		n.Kubectl("patch", "secret", "old", `--patch={"immutable":true}`)
		wantSecret(t, n, "old", false)
		configureNode(n, append(env, "KUBE_ENCRYPT_SECRETS: true")...)
		wantSecret(t, n, "old", true)
		wantText(t, "a large Secret", n.Shell("hyperkube etcdctl get --print-value-only /registry/secrets/default/large4 | head -c 30"), "k8s:enc:")
		n.Shell("hyperkube node check | grep '^ok *Secrets *encrypted'")
		if timer := n.Run("systemctl", "show", "--property=TimersCalendar", "hyperkube-backup.timer"); !strings.Contains(timer, "03,15") || strings.Contains(timer, "/5") {
			t.Errorf("the timer is not back on its usual schedule: %s", timer)
		}
	})
	file := backUp(t, first)
	first.Copy(file, "/root/cluster.tar.zst")
	t.Run("tar and etcdutl read the file, and a damaged one changes nothing", func(t *testing.T) {
		n, dir := first.For(t), t.TempDir()
		if output, err := exec.Command("tar", "-xf", file, "-C", dir).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		n.Copy(dir, "/root/unpacked")
		n.Shell("hyperkube etcdutl snapshot status /root/unpacked/etcd.db; cmp /root/unpacked/files" + policy + " " + policy)
		t.Log(n.Shell("cd /root/unpacked; find . -type f"))
		wantRefusal(t, n, "bare snapshot", "hyperkube", "node", "restore", "--yes", "/root/unpacked/etcd.db")
		data, _ := os.ReadFile(file)
		data[len(data)/2] ^= 1
		n.WriteFile("/root/damaged", string(data), 0o600)
		wantRestarts(t, n, func() {
			wantRefusal(t, n, "nothing was changed", "hyperkube", "node", "restore", "--yes", "/root/damaged")
		})
	})
	t.Run("on the same machine, killed midway and then cut from power", func(t *testing.T) {
		n := first.For(t)
		n.Kubectl("delete", "secret", "old")
		killRestore(n, "test -e /var/lib/etcd/member.new/snapshot")
		n.Kubectl("get", "nodes")
		killRestore(n, "test -e /var/lib/hyperkube/restoring.json && ! systemctl is-active --quiet kubelet")
		n.Reboot()
		wantRefusal(t, n, "a restore is not finished", "hyperkube", "node", "configure")
		t.Log(restoreCluster(n))
		wantSecret(t, n, "old", true)
		n.Shell("test -s /var/lib/etcd/member.before-restore-*/snap/db")
		runNewPod(n, worker.For(t), "same-machine")
	})
	first.PowerCut()
	second := spareMachine(t, "", file)
	testnode.Link(worker, second)
	step(t, "at another address, in another mode, killed midway", func(t *testing.T) {
		n, worker := second.For(t), worker.For(t)
		killRestore(n, "test -e /etc/kubernetes/pki/ca.crt")
		n.WriteFile("/root/kube-env", testnode.KubeEnv(append(env, "KUBE_MODE: units")...), 0o644)
		said := n.Shell("hyperkube node restore --yes --env /root/kube-env /root/cluster.tar.zst 2>&1")
		t.Log(said)
		wantText(t, "what the restore said", said, fmt.Sprintf("set KUBERNETES_MASTER_NAME to %s:6443", n.IP))
		wantSecret(t, n, "old", true)
		worker.Shell("sed -i 's/^KUBERNETES_MASTER_NAME.*/KUBERNETES_MASTER_NAME: " + n.IP + "/' /etc/kubernetes/kube-env; hyperkube node configure")
		runNewPod(n, worker, "new-address")
		n.Await("Address", "hyperkube", "kubectl", "exec", "new-address", "--", "busybox", "nslookup", "new-address.default.svc.cluster.local")
		t.Log(n.Run("hyperkube", "node", "status"))
	})
	t.Run("encryption is turned off, and a reset leaves the backups", func(t *testing.T) {
		n := second.For(t)
		n.Shell("echo 'KUBE_ENCRYPT_SECRETS: false' >>/etc/kubernetes/kube-env; hyperkube node configure")
		wantSecret(t, n, "old", false)
		kept := n.Run("hyperkube", "node", "backup")
		n.Shell("hyperkube node reset --yes; ! systemctl is-active hyperkube-backup.timer && test -s " + kept)
		if left := n.Shell("find /etc/kubernetes/pki -type f"); left != "" {
			t.Errorf("a reset left %s", left)
		}
	})
}

func TestLongLostQuorum(t *testing.T) {
	t.Parallel()
	c := newTrio(t, dist(t), "KUBE_MODE: units", "KUBE_ENCRYPT_SECRETS: false")
	c.addWorker(t, dist(t)).LoadWorkload()
	makeSecret(c.planes[0], "old")

	step(t, "no control plane encrypts until all can decrypt", func(t *testing.T) {
		c := c.in(t)
		for i, n := range append(c.planes, c.planes[:2]...) {
			said := n.Shell("sed -i 's/^KUBE_ENCRYPT_SECRETS.*/KUBE_ENCRYPT_SECRETS: true/' /etc/kubernetes/kube-env; hyperkube node configure 2>&1")
			if last := i == 4; strings.Contains(said, "is not finished") == last {
				t.Errorf("run %d, on %s, said:\n%s", i, n.Name, said)
			}
			name := fmt.Sprint("run", i)
			makeSecret(n, name)
			for _, reader := range c.planes {
				wantSecret(t, reader, name, i >= 2)
			}
		}
		for _, n := range c.planes {
			wantSecret(t, n, "old", true)
			n.Shell("hyperkube node check | grep '^ok *Secrets *encrypted'")
		}
	})

	// The backup is the first node's, and the machine that is left is another.
	survivor := c.planes[2]
	survivor.Copy(backUp(t, c.planes[0]), "/root/cluster.tar.zst")
	c.planes[0].PowerCut()
	c.planes[1].PowerCut()
	step(t, "the one that is left takes the cluster back, and the untouched worker runs a new pod", func(t *testing.T) {
		n := survivor.For(t)
		n.Await("has no leader", "sh", "-c", "hyperkube node backup /root/latest.tar.zst 2>&1")
		t.Log(restoreCluster(n))
		wantSecret(t, n, "old", true)
		for _, lost := range c.planes[:2] {
			n.Run("hyperkube", "node", "remove", lost.Name)
		}
		runNewPod(n, c.worker.For(t), "after")
		t.Log(n.Run("hyperkube", "node", "status"))
	})
	step(t, "an old member that returns does no harm, and joins again once it is reset", func(t *testing.T) {
		n, old := survivor.For(t), c.planes[0].For(t)
		token := controlPlaneToken(n)
		old.Boot()
		old.Await("", "pgrep", "--full", "^/usr/bin/etcd ")
		runNewPod(n, c.worker.For(t), "meanwhile")
		wantMembers(n, n)
		old.Run("hyperkube", "node", "reset", "--yes", "--force")
		configureNode(old, append(joinLines(n, token), "KUBE_MODE: units")...)
		wantMembers(n, n, old)
		wantSecret(t, old, "old", true)
	})
}

func TestLongEncryptionAndTheFirstRelease(t *testing.T) {
	t.Parallel()
	n := nodeWithBundle(t, filepath.Join(firstReleased(t), "dist"))
	// The first release passes over this key, and the upgrade must not act on it.
	asked := []string{wholeCluster, "KUBE_ENCRYPT_SECRETS: true"}
	configureNode(n, asked...)
	makeSecret(n, "old")
	copyInstaller(n, dist(t), "next.tar.zst")
	n.Run("/root/hyperkube", "node", "install", "/root/next.tar.zst")
	awaitVerification(n)
	wantSecret(t, n, "old", false)
	n.Run("systemctl", "is-active", "hyperkube-backup.timer")
	n.Run("systemctl", "start", "hyperkube-backup.service")
	n.Shell("test -s /var/lib/hyperkube/backups/*.tar.zst")

	configureNode(n, asked...)
	wantSecret(t, n, "old", true)
}
