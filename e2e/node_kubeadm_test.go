//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

// kubeadm's preflight judges the host's kernel and cgroups, which a test node cannot choose.
const forgiveHost = "--ignore-preflight-errors=SystemVerification"

func TestNodeInKubeadmMode(t *testing.T) {
	t.Parallel()
	master := nodeWithBundle(t, dist(t))
	web := "web-" + master.Name
	step(t, "kubeadm init finds our images", func(t *testing.T) {
		master := master.For(t)
		wantText(t, "the result", configureNode(master, wholeCluster, "KUBE_MODE: kubeadm", "KUBE_BUILTINS: dns, network"), "kubeadm init --config /etc/kubernetes/kubeadm.yaml")
		master.Run("kubeadm", "init", "--config", "/etc/kubernetes/kubeadm.yaml", forgiveHost)
		proveWorkloads(t, master)
		master.Await(testnode.WorkloadGreeting, fetchFrom("deployment/"+web, web)...)
		if pods := master.Kubectl("get", "pods", "--namespace=kube-system"); strings.Contains(pods, "coredns") {
			t.Errorf("the release carries no CoreDNS for kubeadm, and yet:\n%s", pods)
		}
		master.Run("hyperkube", "node", "check")
		wantVerified(master, true)
		wantRestarts(t, master, func() { master.Run("hyperkube", "node", "configure") })
	})
	step(t, "a new revision reaches the running servers, and the Node's label", func(t *testing.T) {
		master := master.For(t)
		second := repack(t, "revision: 2", "--only=bundle")
		master.Copy(bundleIn(second), "/root/second.tar.zst")
		wantRestarts(t, master, func() { master.Run("hyperkube", "node", "install", "/root/second.tar.zst") },
			"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet")
		release := readRelease(t, second)
		for _, image := range release.Platforms[0].Images {
			if image.Name == "kube-apiserver" {
				master.Await(strings.TrimPrefix(image.ID, "sha256:"), "kubectl", "get", "pod", "kube-apiserver-"+master.Name, "--namespace=kube-system",
					"--output=jsonpath={.status.containerStatuses[0].imageID}")
			}
		}
		wantText(t, "the Node's labels", master.Kubectl("get", "node", master.Name, "--show-labels"), "hyperkube/release="+release.Tag)
		wantText(t, "the status", master.Run("hyperkube", "node", "status"), "etcd", "kube-apiserver")
	})
	worker := nodeWithBundle(t, dist(t))
	testnode.Link(master, worker)
	step(t, "kubeadm join takes our token", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		configureNode(worker, "KUBE_MODE: kubeadm", "KUBERNETES_MASTER_NAME: "+master.IP, "KUBE_JOIN_TOKEN: "+master.Run("hyperkube", "node", "token"))
		worker.Run("kubeadm", "join", "--config", "/etc/kubernetes/kubeadm.yaml", forgiveHost)
		master.AwaitReady(worker)
		// The token's requests are not among those that kubeadm's roles approve.
		master.Await("for system:bootstrap:", "journalctl", "--unit=hyperkube-monitor")
		deployWeb(master, worker)
		master.Await(testnode.WorkloadGreeting, fetchFrom("deployment/web-"+worker.Name, web)...)
	})
}
