//go:build e2e

package e2e

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hyperpack/e2e/testnode"
)

// movingManifest has pods that return when their Node does. `told` has the node's address in its environment.
const movingManifest = `apiVersion: apps/v1
kind: DaemonSet
metadata: {name: port}
spec:
  selector: {matchLabels: {app: port}}
  template:
    metadata: {labels: {app: port}}
    spec:
      nodeName: %[2]s
      containers: [{name: web, image: %[1]q, ports: [{containerPort: 8080, hostPort: 8888}]}]
---
apiVersion: v1
kind: Pod
metadata: {name: plain, labels: {app: plain}}
spec: {nodeName: %[2]s, containers: [{name: web, image: %[1]q}]}
---
apiVersion: v1
kind: Pod
metadata: {name: told}
spec:
  nodeName: %[2]s
  hostNetwork: true
  containers: [{name: web, image: %[1]q, env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]}]
---
apiVersion: v1
kind: Pod
metadata: {name: client}
spec: {nodeName: %[3]s, containers: [{name: web, image: %[1]q}]}
---
apiVersion: v1
kind: Service
metadata: {name: port}
spec: {selector: {app: port}, ports: [{port: 80, targetPort: 8080}]}
`

func TestLongNetworkRepairs(t *testing.T) {
	t.Parallel()
	master, worker := nodeWithBundle(t, dist(t)), nodeWithBundle(t, filepath.Join(released(t), "dist"))
	testnode.Link(master, worker)
	const builtins = "KUBE_BUILTINS: network, policy"
	configureNode(master, wholeCluster, builtins, "KUBE_TUNNEL_PORT: 8472")
	configureNode(worker, "KUBERNETES_MASTER_NAME: "+master.IP, "KUBE_JOIN_TOKEN: "+master.Run("hyperkube", "node", "token"))
	master.LoadWorkload()
	worker.LoadWorkload()
	podCluster{master}.apply(movingManifest, testnode.WorkloadImage, worker.Name, master.Name)
	service := master.Kubectl("get", "service", "port", "--output=jsonpath={.spec.clusterIP}")

	// repair runs a step that ends with the traffic working, by the Service and by the hostPort.
	address := worker.IP
	repair := func(name string, harm func(t *testing.T, master, worker *testnode.Node)) {
		step(t, name, func(t *testing.T) {
			master, start := master.For(t), time.Now()
			harm(t, master, worker.For(t))
			for _, to := range []string{service, address + ":8888"} {
				master.Await(testnode.WorkloadGreeting,
					"hyperkube", "kubectl", "exec", "client", "--", "busybox", "wget", "-T", "2", "-qO-", "http://"+to)
			}
			t.Logf("the traffic works after %s", time.Since(start).Round(time.Second))
		})
	}
	wantRestarts := func(t *testing.T, pod string, want bool) {
		t.Helper()
		// A restart by set-up replaces the sandbox, and so is in its log.
		log := worker.For(t).Shell("journalctl --no-pager --output=cat")
		if got := strings.Contains(log, "restart the pod default/"+pod); got != want {
			t.Errorf("%s was restarted: %t", pod, got)
		}
	}

	repair("a worker of the released commit is reached on the standard port", func(t *testing.T, master, _ *testnode.Node) {
		wantText(t, "the tunnel", master.Shell("ip -details link show hyperkube-vx"), "dstport 8472")
		master.Await("", "hyperkube", "node", "check")
	})
	repair("its upgrade moves it to the cluster's port", func(_ *testing.T, master, worker *testnode.Node) {
		copyInstaller(worker, dist(t), "bundle.tar.zst")
		worker.Run("/root/hyperkube", "node", "install", "/root/bundle.tar.zst")
		master.Await("<>", "sh", "-c", `echo "<$(bridge fdb show dev hyperkube-vx | grep 'port 4789')>"`)
	})
	repair("a dropped port is named, and another one works", func(_ *testing.T, master, worker *testnode.Node) {
		worker.Run("nft", "add table inet site; add chain inet site in { type filter hook input priority 0; }; "+
			"add rule inet site in udp dport { 4789, 8472 } drop")
		for _, n := range []*testnode.Node{master, worker} {
			n.Await("UDP port 8472 does not pass", "sh", "-c", "! hyperkube node check")
		}
		configureNode(master, wholeCluster, builtins, "KUBE_TUNNEL_PORT: 4790")
		worker.Await("", "hyperkube", "node", "check")
	})
	repair("a flush restarts only the pod with a hostPort", func(_ *testing.T, _, worker *testnode.Node) {
		worker.Run("nft", "flush", "ruleset")
		worker.Await("HYPERKUBE-FORWARD", "iptables", "-S", "FORWARD")
	})
	wantRestarts(t, "port", true)
	repair("kube-proxy's rule and the bridge's address return", func(_ *testing.T, master, worker *testnode.Node) {
		worker.Run("ip", "address", "flush", "dev", "cni0")
		master.Shell(`iptables -t nat -F "$(iptables -t nat -S KUBE-SERVICES | awk '/default\/port/ {print $NF}')"`)
		awaitWeb(master, "http://"+service)
	})
	wantRestarts(t, "told", false)
	repair("the worker gets a new address", func(_ *testing.T, master, worker *testnode.Node) {
		old := netip.MustParsePrefix(worker.Shell(`ip -4 -oneline address show dev eth0 | awk '{print $4}'`))
		parts := old.Addr().As4()
		parts[3] = 250
		address = netip.AddrFrom4(parts).String()
		worker.Shell(fmt.Sprintf("ip address delete %s dev eth0; ip address add %s/%d dev eth0; ip route replace default dev eth0",
			old, address, old.Bits()))
		master.Await(address, "hyperkube", "kubectl", "exec", "told", "--", "sh", "-c", "echo $IP")
	})
	wantRestarts(t, "plain", false)
	repair("the Node is deleted, and registers again", func(t *testing.T, master, worker *testnode.Node) {
		podRange := []string{"get", "node", worker.Name, "--output=jsonpath={.spec.podCIDR}"}
		old := master.Kubectl(podRange...)
		master.Kubectl("delete", "node", worker.Name)
		worker.Run("systemctl", "restart", "kubelet")
		now := master.Await("/24", append([]string{"hyperkube", "kubectl"}, podRange...)...)
		if now == old {
			t.Fatalf("the Node has %s again", old)
		}
		subnet := strings.TrimSuffix(now, "0/24")
		worker.Await(subnet+"1/24", "ip", "address", "show", "cni0")
		master.Await(subnet, "hyperkube", "kubectl", "get", "pods", "--selector=app=port", "--output=jsonpath={.items[*].status.podIP}")
	})
	for _, n := range []*testnode.Node{master, worker} {
		n.Await("", "hyperkube", "node", "check")
	}
}
