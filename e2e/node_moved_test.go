//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/node/network/balancer"
)

// moveRunning gives a node a new address.
func moveRunning(t *testing.T, n *testnode.Node, address string) *testnode.Node {
	t.Helper()
	n.For(t).Move(address)
	n.IP = address
	return n.For(t)
}

// bootAt starts a node that is off at a new address.
func bootAt(t *testing.T, n *testnode.Node, address string) *testnode.Node {
	t.Helper()
	n.IP = address
	n.For(t).Boot()
	return n.For(t)
}

// logOnFailure prints what says most about a move or a healing that has failed.
func logOnFailure(t *testing.T, nodes ...*testnode.Node) {
	t.Cleanup(func() {
		for _, n := range nodes {
			if t.Failed() && n.IsOn() {
				state, _ := n.For(t).Try("sh", "-c", `exec 2>&1; hyperkube node status; cat /var/lib/hyperkube/member.json /etc/kubernetes/pki/etcd/.moved.json
					journalctl --boot --no-hostname --lines=120 --unit='hyperkube-[mrb]*' --unit=hyperkube-configure | cut -c-500
					{ journalctl --boot --output=cat --unit=etcd; cat /var/log/pods/kube-system_etcd-*/etcd/*.log; } | tail -n 25 | cut -c-500`)
				t.Logf("%s at %s:\n%s", n.Name, n.IP, state)
			}
		}
	})
}

// awaitMoved waits until a control plane is whole at its present address, with no command but those that look.
func awaitMoved(n *testnode.Node) {
	get := func(want string, args ...string) {
		n.Await(want, append([]string{"hyperkube", "kubectl", "--request-timeout=10s", "get"}, args...)...)
	}
	// admin.conf leads to the node's address, so this also shows its certificate.
	get("<"+n.IP+">", "node", n.Name, `--output=jsonpath=<{.status.addresses[?(@.type=="InternalIP")].address}>`)
	get(`"`+n.IP+`"`, "endpointslice", "kubernetes", "--output=jsonpath={.endpoints[*].addresses}")
	n.Await("", "hyperkube", "node", "status")
}

// awaitReplaced waits until a worker refuses a control plane from before a restore.
func awaitReplaced(t *testing.T, worker, old *testnode.Node) {
	t.Helper()
	awaitBalancer(t, worker, "the balancer to refuse the old control plane", func(servers map[string]balancer.Server) bool {
		return strings.Contains(servers[old.IP].Problem, "before a restore")
	})
}

func TestLongAMovedBoxServesItsProduct(t *testing.T) {
	t.Parallel()
	file := newShopVendor(t).next(t)
	box := testnode.Start(t, testnode.Bare)
	giveShop(box, file)
	asThePageSays(t, box, "site")
	orders := awaitShop(t, box, box, 1, shopGreeting)
	move := func(name string, do func(t *testing.T) *testnode.Node) {
		step(t, name, func(t *testing.T) {
			logOnFailure(t, box)
			n := do(t)
			awaitMoved(n)
			wantOrders(t, awaitShop(t, n, n, 1, shopGreeting), orders)
			n.Await(n.IP, "kubectl", "get", "services", "--namespace=shop")
			n.Await("", "kubectl", "exec", "--namespace=shop", "statefulset/orders", "--", "busybox", "nslookup", "kubernetes.default.svc.cluster.local")
		})
	}
	move("while it runs, to another subnet", func(t *testing.T) *testnode.Node { return moveRunning(t, box, "198.51.100.20") })
	move("across a power cut, with the old address in kube-env", func(t *testing.T) *testnode.Node {
		n := box.For(t)
		n.Shell(fmt.Sprintf(`printf 'NODE_IP: %s\nKUBERNETES_MASTER_NAME: %[1]s\n' >>/etc/kubernetes/kube-env; hyperkube node configure`, box.IP))
		n.PowerCut()
		return bootAt(t, box, "203.0.113.20")
	})
	move("again while it runs, within the subnet", func(t *testing.T) *testnode.Node { return moveRunning(t, box, "203.0.113.21") })
	wantText(t, "the findings", box.Await("", "hyperkube", "node", "check"), "NODE_IP is 198.51.100.20, which this machine no longer has")
}

func TestLongAWorkerFollowsAMoveAndARestore(t *testing.T) {
	t.Parallel()
	const name, mode = "api.example.test", "KUBE_MODE: units"
	old, worker := nodeWithBundle(t, dist(t)), nodeWithBundle(t, dist(t))
	testnode.Link(old, worker)
	pointNameAt := func(n *testnode.Node) {
		worker.WriteFile("/etc/hosts", "127.0.0.1 localhost\n"+n.IP+" "+name+"\n", 0o644)
	}
	configureNode(old, controlPlane, mode, "EXTRA_SANS: "+name)
	configureNode(worker, "KUBERNETES_MASTER_NAME: "+old.IP, "KUBE_JOIN_TOKEN: "+old.Run("hyperkube", "node", "token"), mode)
	worker.LoadWorkload()

	step(t, "both move, and each names the remedy", func(t *testing.T) {
		logOnFailure(t, old, worker)
		old, worker := moveRunning(t, old, "198.51.100.30"), moveRunning(t, worker, "198.51.100.31")
		old.Await("set KUBERNETES_MASTER_NAME to "+old.IP+":6443", "sh", "-c", "hyperkube node check || true")
		worker.Await("if the cluster has moved, set KUBERNETES_MASTER_NAME", "sh", "-c", "! hyperkube node check 2>&1")
		pointNameAt(old)
		configureNode(worker, "KUBERNETES_MASTER_NAME: "+name, mode)
		awaitMoved(old)
		old.Await(worker.IP, "kubectl", "get", "node", worker.Name, "--output=wide")
	})
	step(t, "by a name, the worker follows by itself", func(t *testing.T) {
		logOnFailure(t, old, worker)
		old := moveRunning(t, old, "198.51.100.32")
		pointNameAt(old)
		awaitMoved(old)
		awaitHeartbeat(t, old, worker.For(t))
	})

	file := backUp(t, old)
	old.PowerCut()
	restored := spareMachine(t, "198.51.100.33", file)
	testnode.Link(worker, restored)
	restoreCluster(restored)
	pointNameAt(restored)
	runNewPod(restored, worker, "after")
	worker.Await(`"revision"`, "cat", "/var/lib/hyperkube/balancer.json")
	pod := worker.Run("hyperkube", "crictl", "pods", "--quiet", "--name=after")
	restored.PowerCut()

	lastHeartbeat := func(t *testing.T) string {
		return old.For(t).Await("Z", "kubectl", "get", "lease", worker.Name, "--namespace=kube-node-lease", "--output=jsonpath={.spec.renewTime}")
	}
	old.Boot()
	before := lastHeartbeat(t)
	wantRefused := func(t *testing.T) {
		logOnFailure(t, old, worker)
		awaitReplaced(t, worker.For(t), old)
		wantRefusal(t, worker.For(t), "", "kubectl", "--kubeconfig=/etc/kubernetes/kubelet.conf", "--request-timeout=20s", "get", "--raw=/version")
		wantRefusal(t, worker.For(t), "before a restore", "hyperkube", "node", "check")
		if now := lastHeartbeat(t); now != before {
			t.Errorf("the worker reported to the old control plane at %s", now)
		}
	}
	step(t, "the old control plane comes back while the new one is down", func(t *testing.T) {
		wantRefused(t)
		wantText(t, "the worker's pods", worker.For(t).Run("hyperkube", "crictl", "pods", "--quiet", "--state=ready"), pod)
	})
	step(t, "the worker reboots, and its name leads to the old one", func(t *testing.T) {
		pointNameAt(old)
		worker.For(t).Reboot()
		wantRefused(t)
	})
	step(t, "it returns to the restored one", func(t *testing.T) {
		old.For(t).PowerCut()
		restored.For(t).Boot()
		awaitHeartbeat(t, restored.For(t), worker.For(t))
	})
}
