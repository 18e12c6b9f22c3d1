//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

// pair is a control plane and a worker, which runs the workload.
type pair struct {
	master, worker *testnode.Node
	url            string
}

func newPair(t *testing.T, masterDist, workerDist string) pair {
	p := pair{master: nodeWithBundle(t, masterDist), worker: nodeWithBundle(t, workerDist)}
	testnode.Link(p.master, p.worker)
	configureNode(p.master, wholeCluster)
	token := p.master.Run("hyperkube", "node", "token")
	configureNode(p.worker, "KUBERNETES_MASTER_NAME: "+p.master.IP, "KUBE_JOIN_TOKEN: "+token)
	p.master.AwaitReady(p.worker)
	if p.master.Kubectl("get", "daemonsets", "--namespace=kube-system", "--output=name") == "" {
		addPodRoutes(p.master, p.worker)
	}
	p.url = deployWeb(p.master, p.worker)
	return p
}

func (p pair) in(t *testing.T) pair { return pair{p.master.For(t), p.worker.For(t), p.url} }

// want requires that each node runs its release, and that the worker still follows the cluster: it starts a new pod,
// and both nodes route the Service to it.
func (p pair) want(t *testing.T, masterDist, workerDist string) {
	t.Helper()
	wantRunning(t, p.master, masterDist, "kubelet", "kube-proxy", "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
	wantRunning(t, p.worker, workerDist, "kubelet", "kube-proxy")
	web := "deployment/web-" + p.worker.Name
	p.master.Kubectl("rollout", "restart", web)
	p.master.Kubectl("rollout", "status", "--timeout=4m", web)
	awaitWeb(p.master, p.url)
	awaitWeb(p.worker, p.url)
}

// wantRunning requires a healthy node on this release, where these servers are processes of its binary.
func wantRunning(t *testing.T, n *testnode.Node, dist string, servers ...string) {
	t.Helper()
	wantText(t, "the status", n.Await("", "hyperkube", "node", "status", "--json"), `"release": "`+readRelease(t, dist).Tag+`"`)
	sum, _, _ := strings.Cut(run(t, "cksum", hyperkubeIn(dist)), " ")
	for _, name := range servers {
		wantText(t, "the checksum of "+n.Name+"'s "+name, n.Run("cksum", "/proc/"+serverPID(t, n, name)+"/exe"), sum+" ")
	}
}
