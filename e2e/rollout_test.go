//go:build e2e

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

const rolloutLog = "/run/hyperkube/hyperkube-rollout.log"

// atLength runs a script that may outlast the limit on one command, as a rollout does on a busy machine. It
// must succeed and say these parts.
func atLength(t *testing.T, n *testnode.Node, script string, parts ...string) string {
	t.Helper()
	said, err := n.For(t).Command(t.Context(), "sh", "-ec", script).CombinedOutput()
	t.Logf("%s\n%s", script, said)
	must(t, err)
	wantText(t, "what it said", string(said), parts...)
	return string(said)
}

// wantNoTrace requires that a rollout has left no pod, lock, cordon, mark, unit, bundle or third release.
func wantNoTrace(t *testing.T, asked *testnode.Node, nodes ...*testnode.Node) {
	t.Helper()
	asked.For(t).Await("", "sh", "-ec", `all=$(kubectl get pods,leases --namespace=kube-system --output=name &&
		kubectl get nodes --output=yaml); ! echo "$all" | grep -E 'hyperkube[-/]rollout|unschedulable'`)
	for _, n := range nodes {
		if left := n.For(t).Shell(`systemctl list-units --all --no-legend hyperkube-install.service
			find /var/lib/hyperkube -path '*/rollout/*' ! -name '*.backup'; find /usr/lib -maxdepth 1 -name 'hyperkube.older*'`); left != "" {
			t.Errorf("on %s there remains:\n%s", n.Name, left)
		}
	}
}

// TestLongRolloutFromTheReleasedVersion is this release's rollout, over nodes that remember no key.
func TestLongRolloutFromTheReleasedVersion(t *testing.T) {
	t.Parallel()
	testnode.Require(t, "git", "make")
	old := filepath.Join(released(t), "dist")
	cluster := newPair(t, old, old)
	master, worker := cluster.master, cluster.worker
	copyInstaller(master, dist(t), "hyperkube-linux-amd64.tar.zst")
	next := repack(t, "revision: 2\n", "--only=bin,bundle")
	master.Copy(bundleIn(next), "/root/next.tar.zst")
	master.Shell("cd /root; sha256sum hyperkube-linux-amd64.tar.zst next.tar.zst >SHA256SUMS")
	signSums(t, master, "/root", "/root/other.pub")
	signSums(t, master, "/root", "/root/key.pub")
	const unsigned = "cd /root; ./hyperkube node rollout hyperkube-linux-amd64.tar.zst"
	const command = unsigned + " --key key.pub"

	step(t, "it verifies as an install does", func(t *testing.T) {
		n := master.For(t)
		wantRefusal(t, n, "has the SHA-256", "sh", "-c", unsigned+" --sha256 "+strings.Repeat("0", 64))
		wantRefusal(t, n, "wrong key", "sh", "-c", unsigned+" --key other.pub")
		n.Shell("head --bytes=20000000 /root/hyperkube-linux-amd64.tar.zst >/root/cut.tar.zst")
		wantRefusal(t, n, "cut short", "/root/hyperkube", "node", "rollout", "/root/cut.tar.zst")
	})
	step(t, "it outlives its terminal and its own API server, and refuses a second", func(t *testing.T) {
		n := master.For(t)
		wantText(t, "the command's last words", n.Shell("("+strings.Replace(command, "./", "exec ./", 1)+`) >/root/said 2>&1 &
			until grep -q 1/2 /root/said; do kill -0 $! || { cat /root/said; exit 1; }; sleep 0.2; done
			kill -HUP $!; ! wait $!; cat /root/said`), "the rollout goes on")
		wantRefusal(t, n, "a rollout is under way", "sh", "-c", command)
		atLength(t, n, `while [ "$(systemctl show --value --property=SubState hyperkube-rollout)" = running ]; do sleep 1; done
			cat `+rolloutLog, "every node runs "+readRelease(t, dist(t)).Tag)
		n.Shell("test -s /var/lib/hyperkube/rollout/before-*.backup")
		cluster.in(t).want(t, dist(t), dist(t))
		wantNoTrace(t, master, master, worker)
	})
	step(t, "run again, it changes nothing", func(t *testing.T) {
		n := master.For(t)
		awaitVerification(n)
		wantRestarts(t, n, func() {
			said := n.Shell("cd /root; hyperkube node rollout hyperkube-linux-amd64.tar.zst 2>&1")
			wantText(t, "the progress", said, master.Name+": already runs", worker.Name+": already runs")
		})
		wantRefusal(t, worker.For(t), "run this on a control-plane node", "hyperkube", "node", "rollout", "/root/bundle.tar.zst")
	})
	step(t, "every node remembers the key", func(t *testing.T) {
		wantRefusal(t, worker.For(t), "no signature", "hyperkube", "node", "install", "/root/bundle.tar.zst")
		master.For(t).Shell("mkdir /root/bare; ln /root/next.tar.zst /root/bare")
		for _, verb := range []string{"install", "rollout"} {
			wantRefusal(t, master.For(t), "no signature", "hyperkube", "node", verb, "/root/bare/next.tar.zst")
		}
		atLength(t, master, "hyperkube node rollout /root/next.tar.zst", "every node runs "+readRelease(t, next).Tag)
		cluster.in(t).want(t, next, next)
		wantNoTrace(t, master, master, worker)
	})
	step(t, "a reset names the rollout's backup", func(t *testing.T) {
		atLength(t, master, "hyperkube node reset --yes", "/var/lib/hyperkube/rollout/before-"+readRelease(t, next).Tag+".backup: ")
	})
}
