//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"hyperpack/e2e/testnode"
)

const lanServiceManifest = `apiVersion: v1
kind: Service
metadata: {name: %s}
spec:
  type: LoadBalancer
  selector: {app: %s}
  ports: [{port: %d, targetPort: 8080}]
`

func awaitAddresses(master *testnode.Node, service, want string) {
	master.Await("<"+want+">", "kubectl", "get", "service", service, "--output=jsonpath=<{.status.loadBalancer.ingress[*].ip}>")
}

func awaitGreeting(from *testnode.Node, host string) {
	from.Await(testnode.WorkloadGreeting, "curl", "--silent", "--noproxy", "*", "--max-time", "1", "http://"+host)
}

// checkNodeAddresses needs the pods of deployWeb that have this name. client may be the worker.
func checkNodeAddresses(master, worker, client *testnode.Node, web string) {
	apply(master, fmt.Sprintf(lanServiceManifest+"---\n"+lanServiceManifest, "lan", web, 80, "ssh", web, 22))
	master.Await(master.IP, "kubectl", "get", "service", "lan")
	master.Await(worker.IP, "kubectl", "get", "service", "lan")
	awaitGreeting(client, master.IP)
	awaitGreeting(client, worker.IP)
	master.Await("port TCP/22 is reserved for the host", "kubectl", "describe", "service", "ssh")
	awaitAddresses(master, "ssh", "")
	master.Kubectl("delete", "service", "ssh")
}

func TestLongAFloatingAddressOutlivesItsNode(t *testing.T) {
	t.Parallel()
	const floating, builtins = "192.0.2.253", "KUBE_BUILTINS: network, loadbalancer"
	master, worker, client := nodeWithBundle(t, dist(t)), nodeWithBundle(t, dist(t)), testnode.Start(t, testnode.Containerd)
	testnode.Link(master, worker, client)
	configureNode(master, wholeCluster, builtins)
	configureNode(worker, "KUBERNETES_MASTER_NAME: "+master.IP, "KUBE_JOIN_TOKEN: "+master.Run("hyperkube", "node", "token"))
	deployWeb(master, worker)
	web := "web-" + worker.Name
	step(t, "another machine reaches a Service on each node's address", func(t *testing.T) {
		checkNodeAddresses(master.For(t), worker.For(t), client.For(t), web)
	})
	step(t, "a port that the host starts to use goes back to it", func(t *testing.T) {
		master := master.For(t)
		listener := worker.For(t).Listen(worker.IP + ":80")
		defer listener.Close()
		awaitAddresses(master, "lan", master.IP)
	})
	step(t, "it reaches a floating address", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		// So that the control plane is the one to hold it.
		stopMonitor(worker)
		configureNode(master, wholeCluster, builtins, "KUBE_LOAD_BALANCER_RANGE: "+floating)
		awaitAddresses(master, "lan", floating)
		awaitGreeting(client.For(t), floating)
		worker.Run("hyperkube", "node", "configure")
		worker.Run("systemctl", "start", "hyperkube-monitor")
		// The worker stands by once it listens for ARP.
		worker.Await("0806", "cat", "/proc/net/packet")
		if log := worker.Run("journalctl", "--unit=hyperkube-monitor"); strings.Contains(log, "holding") {
			t.Errorf("the worker took an address that was held:\n%s", log)
		}
	})
	step(t, "the address moves when the only control plane loses its power", func(t *testing.T) {
		start := time.Now()
		master.PowerCut()
		awaitGreeting(client.For(t), floating)
		t.Logf("it answered again after %s", time.Since(start).Round(100*time.Millisecond))
		worker.For(t).Await("holding "+floating, "journalctl", "--unit=hyperkube-monitor")
	})
}
