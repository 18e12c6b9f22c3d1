//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

// failedSetup runs a set-up that must fail by itself, not by its deadline, and returns what it said.
func failedSetup(t *testing.T, n *testnode.Node, kubeEnv string) string {
	t.Helper()
	n.WriteFile("/root/kube-env", kubeEnv, 0o600)
	_, err := n.Try("hyperkube", "node", "configure", "--env", "/root/kube-env")
	if err == nil || strings.Contains(err.Error(), "no progress for") {
		t.Fatalf("want an early failure, got: %v", err)
	}
	t.Log(err)
	return err.Error()
}

// namedLog runs the command that a failure gives for the log.
func namedLog(n *testnode.Node, failure string) string {
	_, rest, _ := strings.Cut(failure, "Log:")
	command, _, _ := strings.Cut(rest, "\n")
	return n.Shell(command)
}

const absentConfig = "KUBE_SCHEDULER_ARGS: --config=/absent.yaml"

func TestNodeVerdictIsHonest(t *testing.T) {
	t.Parallel()
	const units = "KUBE_MODE: units"
	node := nodeWithBundle(t, dist(t))
	step(t, "a doomed host is refused untouched", func(t *testing.T) {
		n := node.For(t)
		n.Shell("mv /usr/lib/cni /root/cni; mv /usr/libexec/hyperkube/cni /root/linked")
		wantText(t, "the refusal", failedSetup(t, n, testnode.KubeEnv(controlPlane, units)), "install containernetworking-plugins")
		n.Shell("! test -e /etc/kubernetes/pki/ca.crt && mv /root/cni /usr/lib/cni && mv /root/linked /usr/libexec/hyperkube/cni")
	})
	step(t, "a unit that keeps exiting is quoted", func(t *testing.T) {
		n := node.For(t)
		failure := failedSetup(t, n, testnode.KubeEnv(controlPlane, units, absentConfig))
		wantText(t, "the failure", failure, "kube-scheduler keeps exiting", "open /absent.yaml", "KUBE_SCHEDULER_ARGS")
		wantText(t, "the log", namedLog(n, failure), "open /absent.yaml")
		wantRefusal(t, n, "kube-scheduler keeps exiting", "hyperkube", "node", "status")
		wantRefusal(t, n, "fail  crash loops", "hyperkube", "node", "check")
	})
	step(t, "a Ready Node on which no pod starts is not green", func(t *testing.T) {
		n := node.For(t)
		n.Run("mv", "/usr/lib/cni/portmap", "/root/portmap")
		n.WriteFile("/usr/lib/cni/portmap", `#!/bin/sh
			[ $CNI_COMMAND = ADD ] || exec /root/portmap
			echo '{"code": 999, "msg": "out of order"}'; exit 1`, 0o755)
		wantText(t, "the failure", failedSetup(t, n, testnode.KubeEnv(controlPlane, units)), "no pod can start", "out of order")
		n.Run("mv", "/root/portmap", "/usr/lib/cni/portmap")
	})
	step(t, "once fixed it is, and the trials leave nothing", func(t *testing.T) {
		n := node.For(t)
		wantText(t, "the result", configureNode(n, controlPlane, units), "is Ready")
		// The node's own set-up may be amid a trial.
		awaitSetup(n)
		t.Log(n.Shell("hyperkube node status; hyperkube node check"))
		if left := n.Shell("ctr --namespace=k8s.io containers list --quiet; ip netns; find /var/lib/cni/networks -name '10.*'"); left != "" {
			t.Errorf("left: %s", left)
		}
	})
}

func TestLongVerdictOnPods(t *testing.T) {
	t.Parallel()
	node := nodeWithBundle(t, dist(t))
	step(t, "a kubelet that keeps exiting is blamed, not its pods", func(t *testing.T) {
		n := node.For(t)
		n.WriteFile("/etc/default/kubelet", "DAEMON_ARGS=--colour\n", 0o644)
		wantText(t, "the failure", failedSetup(t, n, testnode.KubeEnv(controlPlane)), "kubelet keeps exiting", "unknown flag: --colour")
		n.Run("rm", "/etc/default/kubelet")
	})
	step(t, "etcd is blamed, not the API server", func(t *testing.T) {
		n := node.For(t)
		n.Run("systemd-run", "--unit=squatter", "busybox", "httpd", "-f", "-p", "127.0.0.1:2380")
		failure := failedSetup(t, n, testnode.KubeEnv(controlPlane))
		wantText(t, "the failure", failure, "etcd keeps exiting", "address already in use", "ss -ltnp")
		wantText(t, "the log", namedLog(n, failure), "address already in use")
		n.Run("systemctl", "stop", "squatter")
	})
	step(t, "a server that answers before it exits is not green", func(t *testing.T) {
		n := node.For(t)
		wantText(t, "the result", configureNode(n, controlPlane), "is Ready")
		failure := failedSetup(t, n, testnode.KubeEnv(controlPlane, "KUBE_CONTROLLER_MANAGER_ARGS: --cluster-signing-key-file=/etc/kubernetes/pki/sa.key"))
		wantText(t, "the failure", failure, "kube-controller-manager keeps exiting", "does not match")
		wantText(t, "the result", configureNode(n, controlPlane), "is Ready")
	})
	step(t, "a hung server fails at the deadline", func(t *testing.T) {
		n := node.For(t)
		n.Run("kill", "-STOP", serverPIDs(t, n)["kube-scheduler"])
		wantRefusal(t, n, "no progress for 20s: kube-scheduler is not ready", "hyperkube", "node", "configure", "--timeout=20s")
	})
}
