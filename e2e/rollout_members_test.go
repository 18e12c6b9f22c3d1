//go:build e2e

package e2e

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

func TestLongRolloutOfARevision(t *testing.T) {
	t.Parallel()
	rollOutUnderWrites(t, dist(t), repack(t, "revision: 2\n", "--only=bin,bundle"), "units")
}

func TestLongRolloutFromThePreviousMinor(t *testing.T) {
	t.Parallel()
	rollOutUnderWrites(t, previousMinor(t), dist(t), "pods")
}

func installs(n *testnode.Node) bool {
	return n.Run("systemctl", "show", "--value", "--property=SubState", "hyperkube-install") == "running"
}

// rollOutUnderWrites takes three control planes and a worker from one release to another, by every way that
// a rollout can end.
func rollOutUnderWrites(t *testing.T, old, next, mode string) {
	// This scheduler passes every check of its flags and then cannot start, beside an etcd and an API server that do.
	broken := repack(t, "revision: 3\nargs: {kube-scheduler: [--config=/etc/hostname]}\n", "--only=bundle")
	cluster := newTrio(t, old, "KUBE_MODE: "+mode)
	first, worker := cluster.planes[0], cluster.addWorker(t, old, "KUBE_MODE: "+mode)
	nodes := append(cluster.planes[:3:3], worker)
	first.Copy(bundleIn(next), "/root/hyperkube-linux-amd64.tar.zst")
	first.Copy(bundleIn(broken), "/root/broken.tar.zst")
	deployWeb(first, worker)
	first.Kubectl("create", "poddisruptionbudget", "web", "--selector=app=web-"+worker.Name, "--min-available=1")
	webPod := func(n *testnode.Node) string { return n.Kubectl("get", "pods", "--output=name") }
	podBefore, newMinor := webPod(first), readRelease(t, old).Kubernetes != readRelease(t, next).Kubernetes
	cluster.awaitAllReady(t)
	writes := startWriter(t, first, worker)

	const command = "cd /root; hyperkube node rollout hyperkube-linux-amd64.tar.zst"
	wantAllOn := func(t *testing.T, planesDist, workerDist string) {
		t.Helper()
		c := cluster.in(t)
		for _, n := range c.planes {
			wantRunning(t, n, planesDist, "kubelet", "etcd", "kube-apiserver", "kube-scheduler")
		}
		wantRunning(t, c.worker, workerDist, "kubelet", "kube-proxy")
		wantMembers(c.planes[0], c.planes...)
		wantNoTrace(t, first, nodes...)
		t.Logf("the longest pause in the writes was %s", writes.pause(t))
	}
	stopped := func(t *testing.T, script string, parts ...string) string {
		t.Helper()
		return atLength(t, first, "! { "+script+"; }", parts...)
	}

	step(t, "a broken release stops it at the first node", func(t *testing.T) {
		said := stopped(t, "hyperkube node rollout /root/broken.tar.zst", "with 0 of 4 nodes", "the node is back on "+readRelease(t, old).Tag)
		if strings.Contains(said, "[2/4]") || strings.Contains(said, "restoring") {
			t.Error("it went on, or a member went back to a snapshot")
		}
		wantAllOn(t, old, old)
	})
	step(t, "killed amid a node's install, it keeps other nodes from rolling out", func(t *testing.T) {
		c := cluster.in(t)
		atLength(t, first, "rm "+rolloutLog+"; ("+command+`) >/root/said 2>&1 &
			until grep -qs 2/4 `+rolloutLog+`; do kill -0 $! || { cat /root/said; exit 1; }; sleep 0.5; done`)
		busy := -1
		testnode.Until(t, "the second node's install", func() error {
			if busy = slices.IndexFunc(c.planes, installs); busy < 0 {
				return errors.New("none runs")
			}
			return nil
		})
		c.planes[0].Run("systemctl", "kill", "--signal=KILL", "hyperkube-rollout")
		c.planes[0].Await("the rollout failed", "cat", "/root/said")
		// The node that is being upgraded would first wait for its install.
		other := c.planes[1]
		if busy == 1 {
			other = c.planes[2]
		}
		wantRefusal(t, other, "a rollout from "+first.Name, "hyperkube", "node", "rollout", "/root/bundle.tar.zst")
	})
	if newMinor {
		step(t, "it resumes, and stops at a disruption budget", func(t *testing.T) {
			stopped(t, command+" --drain-timeout=30s", "an earlier rollout was interrupted", "disruption budget", "with 3 of 4 nodes")
			wantAllOn(t, next, old)
			if pod := webPod(first.For(t)); pod != podBefore {
				t.Errorf("%s gave way to %s, against its budget", podBefore, pod)
			}
			first.For(t).Kubectl("patch", "poddisruptionbudget", "web", `--patch={"spec":{"minAvailable":0}}`)
		})
	}
	step(t, "run again, it reaches its end", func(t *testing.T) {
		n := first.For(t)
		said := atLength(t, n, command, "already runs", "the backup from before this rollout is", "every node runs")
		if !newMinor {
			wantText(t, "what it said", said, "an earlier rollout was interrupted")
		}
		wantText(t, "the pods that are ready as it ends", n.Kubectl("get", "deployment", "web-"+worker.Name), " 1/1 ")
		wantAllOn(t, next, next)
		n.Kubectl("rollout", "status", "--timeout=4m", "deployment/web-"+worker.Name)
		if pod := webPod(n); (pod != podBefore) != newMinor {
			t.Errorf("the pod was %s and is %s; only a new minor version drains", podBefore, pod)
		}
		wantRefusal(t, n, "hyperkube node restore", "hyperkube", "node", "rollback", "--restore-snapshot")
	})
	writes.wantNoneLost(t, first)
}
