//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/installtree"
)

const reconcilerLog = "--unit=" + installtree.ReconcileUnit

// wantBack does some damage, and waits until the command, which shows that it is gone, succeeds.
func wantBack(t *testing.T, what string, n *testnode.Node, damage, repaired string) {
	t.Helper()
	start := time.Now()
	n.Shell(damage)
	n.Await("", "sh", "-c", repaired)
	t.Logf("%s came back after %s", what, time.Since(start).Round(time.Second))
}

// awaitQuiet waits for a pass that finds the node as it should be.
func awaitQuiet(n *testnode.Node) {
	n.Await("", "sh", "-c", "systemctl start "+installtree.ReconcileUnit+
		` && cat /run/hyperkube/reconciler.json && ! grep -E '"(resting|problem|again)"' /run/hyperkube/reconciler.json`)
}

func TestLongReconciler(t *testing.T) {
	t.Parallel()
	release := shopRelease(t, hyperpack(t), dist(t), 1)
	master, worker := nodeWithBundle(t, release), nodeWithBundle(t, release)
	testnode.Link(master, worker)
	env := []string{wholeCluster, "KUBE_ADDONS: shop"}
	configureNode(master, env...)
	configureNode(worker, "KUBERNETES_MASTER_NAME: "+master.IP, "KUBE_JOIN_TOKEN: "+master.Run("hyperkube", "node", "token"))
	master.WriteFile(siteDir+"host.yaml", siteIngress("site.test"), 0o644)
	master.WriteFile(siteDir+"settings.yaml", siteSettings("a: one"), 0o644)
	master.Await("<site.test>", shopHost...)

	t.Run("a sound node is left alone", func(t *testing.T) {
		for _, n := range []*testnode.Node{master.For(t), worker.For(t)} {
			awaitQuiet(n)
			t.Logf("one pass on %s, in real, user and system time: %s", n.Name, n.Run("bash", "-c", "TIMEFORMAT='%R %U %S'; { time hyperkube node reconcile; } 2>&1"))
			t.Logf("its log so far:\n%s", n.Run("journalctl", "--output=cat", reconcilerLog))
		}
	})

	t.Run("objects come back, and edits stay", func(t *testing.T) {
		n := master.For(t)
		n.Kubectl("scale", "deployment/shop", "--replicas=3")
		n.Kubectl("--namespace=kube-system", "patch", "daemonset/hyperkube-dns", "--patch", `{"spec":{"revisionHistoryLimit":7}}`)
		const agent = "daemonset/hyperkube-network"
		objects := "--namespace=kube-system " + agent + " configmap/hyperkube clusterrolebinding/hyperkube:get-nodes"
		wantBack(t, "the objects", n, "kubectl delete "+objects+"; kubectl delete ingress/shop", "kubectl get "+objects+" && kubectl get ingress/shop")
		n.Await("<site.test>", shopHost...)
		wantText(t, "the reconciler's log", n.Run("journalctl", reconcilerLog), "restore daemonsets.apps/hyperkube-network in kube-system")
		n.Kubectl("--namespace=kube-system", "rollout", "status", "--timeout=4m", agent)
		wantText(t, "the add-on's Deployment", n.Run(shopPods...), "<3 ")
		wantText(t, "CoreDNS's", n.Run(append(fieldOf("daemonset/hyperkube-dns", "{.spec.revisionHistoryLimit}"), "--namespace=kube-system")...), "<7>")
	})

	t.Run("a worker's labels, files, units and sysctls come back, and no edit is applied", func(t *testing.T) {
		master, n := master.For(t), worker.For(t)
		const flags = "/etc/kubernetes/args/kubelet"
		before := n.Shell("cat " + flags + "*")
		kubelet := serverPID(t, n, "kubelet")
		n.Shell(`sed -i "s/^KUBELET_ARGS: '/&--v=3 /" /etc/kubernetes/kube-env; echo DAEMON_ARGS=--v=4 >/etc/default/kubelet`)
		wantBack(t, "the labels", master, "kubectl label node "+n.Name+" hyperkube/release- hyperkube/network-",
			"kubectl get nodes --selector=hyperkube/release,hyperkube/network=true | grep "+n.Name)
		wantBack(t, "the files, the unit and the sysctl", n,
			"rm "+flags+"* /etc/cni/net.d/*hyperkube*; systemctl disable kubelet; echo 0 >/proc/sys/net/ipv4/ip_forward",
			"ls "+flags+"* /etc/cni/net.d/*hyperkube* && systemctl is-enabled kubelet && grep 1 /proc/sys/net/ipv4/ip_forward")
		awaitQuiet(n)
		if serverPID(t, n, "kubelet") != kubelet {
			t.Error("the kubelet was restarted")
		}
		if after := n.Shell("cat " + flags + "*"); after != before {
			t.Errorf("the kubelet's flags are now:\n%s", after)
		}
		wantText(t, "kube-env", n.Run("cat", "/etc/kubernetes/kube-env"), "--v=3")
	})

	t.Run("a boot applies the edit, and the site's files wait for the API", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		worker.Reboot()
		master.Reboot()
		awaitSetup(master)
		awaitSetup(worker)
		wantText(t, "the kubelet's flags", worker.Shell("cat /etc/kubernetes/args/kubelet*"), "--v=3")
		master.Await("settings.yaml your file healthy", "sh", "-c", "hyperkube node status | tr -s ' '")
		log := master.Run("journalctl", "--invocation=0", "--output=cat", "--unit="+installtree.MonitorUnit)
		for line := range strings.Lines(log) {
			if strings.Contains(line, "settings.yaml") && !strings.HasPrefix(line, "applied ") {
				t.Errorf("the monitor's log has: %s", line)
			}
		}
	})

	t.Run("after a reset, the site's files are taken up again", func(t *testing.T) {
		n := master.For(t)
		worker.PowerCut()
		n.Run("hyperkube", "node", "reset", "--yes")
		n.Run("test", "!", "-e", "/var/lib/hyperkube/applied.json")
		configureNode(n, env...)
		n.Await("one", siteData...)
		awaitQuiet(n)
		t.Logf("status:\n%s", n.Await("reconciler", "hyperkube", "node", "status"))
	})
}
