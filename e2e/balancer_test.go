//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

// awaitProxyMayRead waits until the cluster says yes, or no, to a worker's kube-proxy.
func awaitProxyMayRead(worker *testnode.Node, answer string) {
	worker.Await(answer, "sh", "-c", "kubectl --kubeconfig=/etc/kubernetes/kube-proxy.conf auth can-i list endpointslices 2>/dev/null || true")
}

func TestLongWorkerBehindAnOperatorsBalancer(t *testing.T) {
	t.Parallel()
	master, worker := nodeWithBundle(t, dist(t)), nodeWithBundle(t, dist(t))
	testnode.Link(master, worker)
	own, front := master.IP+":7443", master.IP+":8443"
	master.Run("systemd-run", "--unit=front", "--socket-property=ListenStream="+front, "/usr/lib/systemd/systemd-socket-proxyd", own)
	configureNode(master, controlPlane, "KUBE_MODE: units", "KUBERNETES_MASTER_NAME: "+front, "KUBE_APISERVER_PORT: 7443")
	env := []string{"KUBERNETES_MASTER_NAME: " + front, "KUBE_JOIN_TOKEN: " + master.Run("hyperkube", "node", "token"), "KUBE_MODE: units"}
	configureNode(worker, env...)
	worker.Await(own+" is in use", "hyperkube", "node", "status")

	t.Run("it serves a worker that cannot reach the server itself", func(t *testing.T) {
		worker := worker.For(t)
		writes := startWriter(t, master, worker)
		worker.Run("iptables", "--insert", "OUTPUT", "--protocol=tcp", "--dport=7443", "--jump=DROP")
		worker.Await(front+" is in use", "hyperkube", "node", "status")
		t.Logf("writes paused for %s", writes.pause(t))
		wantText(t, "the findings", worker.Run("hyperkube", "node", "check"), front+" is in use", "this node's own")
		worker.Run("iptables", "--delete", "OUTPUT", "--protocol=tcp", "--dport=7443", "--jump=DROP")
		worker.Await(own+" is in use", "hyperkube", "node", "status")
		writes.wantNoneLost(t, master)
		t.Log(worker.Shell("grep -e RssAnon /proc/$(systemctl show --value -p MainPID hyperkube-balancer)/status; journalctl -u hyperkube-balancer"))
	})
	t.Run("the monitor recovers a frozen balancer", func(t *testing.T) {
		worker := worker.For(t)
		worker.WriteFile("/etc/default/hyperkube-monitor", eagerMonitor, 0o644)
		worker.Shell("systemctl restart hyperkube-monitor; systemctl kill --signal=STOP hyperkube-balancer")
		worker.Await("restarting hyperkube-balancer", "journalctl", "--unit=hyperkube-monitor")
		worker.Shell("rm /etc/default/hyperkube-monitor; systemctl restart hyperkube-monitor")
		worker.Await(own+" is in use", "hyperkube", "node", "status")
	})
	t.Run("kube-proxy's rights go and come with the Node", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		worker.Run("systemctl", "stop", "kubelet")
		master.Kubectl("delete", "node", worker.Name)
		awaitProxyMayRead(worker, "no")
		wantRefusal(t, worker, "refuses kube-proxy", "hyperkube", "node", "check")
		worker.Run("systemctl", "start", "kubelet")
		awaitProxyMayRead(worker, "yes")
	})
	t.Run("it is turned off and on, and a reset leaves nothing of it", func(t *testing.T) {
		worker := worker.For(t)
		configureNode(worker, append(env, "KUBE_BALANCER: false")...)
		worker.Shell("! systemctl is-active hyperkube-balancer && grep " + front + " /etc/kubernetes/kubelet.conf")
		configureNode(worker, append(env, "KUBE_BALANCER: true")...)
		worker.Await(own+" is in use", "hyperkube", "node", "status")
		worker.Run("hyperkube", "node", "reset", "--yes")
		if left := worker.Shell("find /etc /var/lib/hyperkube -name '*balancer*'; ss -ltn"); strings.Contains(left, "balancer") || strings.Contains(left, ":1024") {
			t.Errorf("left after a reset: %s", left)
		}
	})
}

func TestLongProxyCredentialIsRenewed(t *testing.T) {
	t.Parallel()
	master, worker := nodeWithBundle(t, dist(t)), nodeWithBundle(t, dist(t))
	testnode.Link(master, worker)
	// A certificate is dated five minutes back, so the kubelet renews its own after three to five.
	configureNode(master, controlPlane, "KUBE_MODE: units", "KUBE_CONTROLLER_MANAGER_ARGS: --cluster-signing-duration=6m")
	configureNode(worker, "KUBERNETES_MASTER_NAME: "+master.IP, "KUBE_JOIN_TOKEN: "+master.Run("hyperkube", "node", "token"))
	worker.Shell("cp /etc/kubernetes/kube-proxy.conf /root/first.conf")
	proxy := serverPID(t, worker, "kube-proxy")
	worker.Shell("until ! cmp -s /etc/kubernetes/kube-proxy.conf /root/first.conf; do sleep 2; done")
	worker.Await("", "test", "!", "-e", "/proc/"+proxy)
	wantText(t, "the reconciler's log", worker.Run("journalctl", "--unit=hyperkube-reconcile"), "write /etc/kubernetes/kube-proxy.conf")
	worker.Await("", "sh", "-c", "kubectl --kubeconfig=/root/first.conf get services 2>&1 | grep -i -e unauthorized -e credentials")
	awaitProxyMayRead(worker, "yes")
	master.Kubectl("create", "service", "clusterip", "later", "--tcp=80")
	worker.Await("default/later", "iptables-save")
}
