//go:build e2e

package e2e

import (
	"testing"
	"time"

	"hyperpack/e2e/testnode"
)

const smallQuota = "ETCD_ARGS: --quota-backend-bytes=33554432"

// fillEtcd creates large ConfigMaps until the database has this share of its quota, or takes no more.
func fillEtcd(t *testing.T, n *testnode.Node, share, wantStatus string) {
	t.Helper()
	n.Run("sh", "-ec", `head -c 700000 /dev/urandom >/root/filler
		while hyperkube etcdctl endpoint status --write-out=fields | awk -v share="$0" '/"DBSize"/ {exit $3 > share * 33554432}' &&
			kubectl create configmap "filler-$(date +%s%N)" --namespace=kube-public --from-file=/root/filler; do sleep 0.2; done`, share)
	wantText(t, "the status", n.Shell("hyperkube node status 2>&1 || true"), wantStatus)
}

func emptyEtcd(n *testnode.Node) {
	n.Shell("kubectl get configmaps --namespace=kube-public --output=name | grep filler | xargs kubectl delete --namespace=kube-public")
}

// awaitWrites waits for longer than other waits do, since the node defragments only every few minutes.
func awaitWrites(t *testing.T, n *testnode.Node, name string) {
	t.Helper()
	start := time.Now()
	n.Run("timeout", "450", "sh", "-c", "until kubectl create configmap "+name+"; do sleep 3; done")
	t.Logf("writes work after %s", time.Since(start).Round(time.Second))
	n.Await("", "hyperkube", "node", "status")
}

func TestLongAFullEtcd(t *testing.T) {
	t.Parallel()
	n := nodeWithBundle(t, dist(t))
	configureNode(n, wholeCluster, smallQuota)
	fillEtcd(t, n, "0.8", "nearly full")
	n.Run("hyperkube", "node", "status")

	fillEtcd(t, n, "2", "etcd is full")
	wantRefusal(t, n, "", "hyperkube", "node", "status")
	wantText(t, "the check", n.Shell("hyperkube node check 2>&1 || true"), "etcd is full", "--quota-backend-bytes")
	n.Shell("hyperkube node backup /root/full.tar.zst")
	emptyEtcd(n)
	n.Shell("hyperkube node backup /root/emptied.tar.zst")
	awaitWrites(t, n, "after-deleting")

	// This backup holds the alarm, and the deleted objects as history.
	n.Run("hyperkube", "node", "restore", "--yes", "/root/emptied.tar.zst")
	n.Kubectl("create", "configmap", "after-restoring")
	n.Shell("grep 'initial corruption checking passed' /var/log/pods/kube-system_etcd-*/etcd/*.log")

	// With half the quota, the other one is full whatever is compacted.
	n.WriteFile("/root/kube-env", testnode.KubeEnv(wholeCluster, "ETCD_ARGS: --quota-backend-bytes=16777216"), 0o600)
	wantRefusal(t, n, "etcd is full", "hyperkube", "node", "restore", "--yes", "--env=/root/kube-env", "/root/full.tar.zst")
	configureNode(n, wholeCluster, "ETCD_ARGS: --quota-backend-bytes=134217728")
	n.Kubectl("create", "configmap", "after-raising")
	n.Await("", "hyperkube", "node", "status")
}

func TestLongAFullEtcdOfThreeMembers(t *testing.T) {
	c := newTrio(t, dist(t), smallQuota)
	fillEtcd(t, c.planes[1], "2", "etcd is full")
	emptyEtcd(c.planes[1])
	awaitWrites(t, c.planes[2], "after-deleting")
	var logs string
	for _, n := range c.planes {
		n.Await("", "hyperkube", "node", "status")
		logs += n.Run("journalctl", "--unit=hyperkube-monitor")
	}
	for _, n := range c.planes {
		wantText(t, "the monitors' logs", logs, "defragmenting etcd on "+n.Name)
	}
}
