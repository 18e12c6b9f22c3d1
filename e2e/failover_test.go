//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/network/balancer"
)

// awaitBalancer waits until what a worker's balancer says of each control plane, by address, is as wanted.
func awaitBalancer(t testing.TB, worker *testnode.Node, what string, holds func(map[string]balancer.Server) bool) {
	t.Helper()
	testnode.Until(t, what, func() error {
		text, err := worker.Try("curl", "--silent", "--show-error", "--max-time", "10", "http://"+component.BalancerHealth+"/servers")
		var servers balancer.Servers
		if err != nil || json.Unmarshal([]byte(text), &servers) != nil {
			return fmt.Errorf("it says %q: %w", text, err)
		}
		byIP := map[string]balancer.Server{}
		for _, s := range servers {
			byIP[strings.TrimSuffix(s.Address, ":6443")] = s
		}
		if !holds(byIP) {
			return fmt.Errorf("it says %s", text)
		}
		return nil
	})
}

// awaitAllReady returns the control plane that the worker uses.
func (c *trio) awaitAllReady(t testing.TB) (inUse *testnode.Node) {
	t.Helper()
	awaitBalancer(t, c.worker, "the balancer to find all three ready", func(servers map[string]balancer.Server) bool {
		inUse = nil
		for _, n := range c.planes {
			if s := servers[n.IP]; !s.Ready || s.Source != balancer.Listed {
				return false
			} else if inUse == nil || s.Connections > servers[inUse.IP].Connections {
				inUse = n
			}
		}
		return true
	})
	return inUse
}

func (c *trio) others(n *testnode.Node) []*testnode.Node {
	return slices.DeleteFunc(slices.Clone(c.planes), func(other *testnode.Node) bool { return other.IP == n.IP })
}

// awaitHeartbeat waits until a control plane hears anew from the worker's kubelet.
func awaitHeartbeat(t *testing.T, plane, worker *testnode.Node) {
	t.Helper()
	ask := []string{
		"hyperkube", "kubectl", "--kubeconfig=/root/.kube/config", "--request-timeout=20s",
		"get", "lease", worker.Name, "--namespace=kube-node-lease", "--output=jsonpath={.spec.renewTime}",
	}
	before := plane.Await("Z", ask...)
	testnode.Until(t, "the worker's next heartbeat", func() error {
		if now, err := plane.Try(ask...); err != nil || now == before {
			return fmt.Errorf("the last is of %s: %w", before, err)
		}
		return nil
	})
}

// Not in parallel: with the other tests, four more nodes would starve etcd's members of their heartbeats.
func TestAWorkerFailsOver(t *testing.T) {
	c := newTrio(t, dist(t), "KUBE_MODE: units")
	worker := c.addWorker(t, dist(t), "KUBE_MODE: units")
	writes := startWriter(t, c.planes[0], worker)
	victim := c.awaitAllReady(t)
	victim.PowerCut()
	awaitBalancer(t, worker, "the balancer to leave the dead server", func(servers map[string]balancer.Server) bool {
		return !servers[victim.IP].Ready && servers[victim.IP].Connections == 0
	})
	t.Logf("writes paused for %s", writes.pause(t))
	survivor := c.others(victim)[0]
	awaitHeartbeat(t, survivor, worker)
	writes.wantNoneLost(t, survivor)

	// It returns at another address and with a damaged disk, and still has every write.
	logOnFailure(t, victim)
	damageDatabase(t, victim)
	awaitHealed(bootAt(t, victim, "198.51.100.10"))
	writes.wantNoneLost(t, victim)
}

// leadEtcd makes a control plane etcd's leader.
func leadEtcd(n *testnode.Node) {
	n.Await("", "sh", "-ec", `hyperkube etcdctl member list | tr -d ' ' >/run/members
		cd /etc/kubernetes/pki/etcd
		hyperkube etcdctl --cacert=ca.crt --cert=healthcheck-client.crt --key=healthcheck-client.key \
			--endpoints="$(cut -d, -f5 /run/members | paste -sd,)" move-leader "$(grep ",$0," /run/members | cut -d, -f1)"`, n.Name)
}

// putAllOn makes a control plane the worst one to lose: etcd's leader, and the server that the worker uses.
func (c *trio) putAllOn(t testing.TB, n *testnode.Node) {
	t.Helper()
	leadEtcd(n)
	block := func(verb string) {
		for _, other := range c.others(n) {
			c.worker.Run("iptables", verb, "OUTPUT", "--protocol=tcp", "--destination="+other.IP, "--dport=6443", "--jump=REJECT", "--reject-with=tcp-reset")
		}
	}
	testnode.Until(t, "the worker to use "+n.Name, func() error {
		if c.awaitAllReady(t).IP == n.IP {
			return nil
		}
		block("--insert")
		defer block("--delete")
		awaitBalancer(t, c.worker, "the balancer to move", func(servers map[string]balancer.Server) bool {
			return !slices.ContainsFunc(c.others(n), func(other *testnode.Node) bool { return servers[other.IP].Connections > 0 })
		})
		return errors.New("it has only just moved")
	})
}

// BenchmarkFailOver cuts the power of the worst control plane to lose. It gives the pause in a worker's writes
// beside the 15 s that it should stay under.
func BenchmarkFailOver(b *testing.B) {
	const budget = 15 * time.Second
	c := newTrio(b, dist(b))
	writes := startWriter(b, c.planes[0], c.addWorker(b, dist(b)))
	var longest time.Duration
	for _, n := range c.planes {
		c.putAllOn(b, n)
		writes.pause(b)
		n.PowerCut()
		longest = max(longest, writes.pause(b))
		n.Boot()
		c.awaitAllReady(b)
	}
	writes.wantNoneLost(b, c.planes[0])
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(longest.Seconds(), "s/pause")
	b.ReportMetric(budget.Seconds(), "s/budget")
	b.ReportMetric(longest.Seconds()/budget.Seconds(), "ratio")
}

// partition cuts a control plane off from the other two, and leaves it the worker: its server accepts, and cannot serve.
func (c *trio) partition(n *testnode.Node, verb string) {
	for _, other := range c.others(n) {
		n.Run("iptables", verb, "INPUT", "--source="+other.IP, "--jump=DROP")
		n.Run("iptables", verb, "OUTPUT", "--destination="+other.IP, "--jump=DROP")
	}
}

func TestLongFailOver(t *testing.T) {
	cluster := newTrio(t, dist(t), "KUBE_BUILTINS: dns, network")
	cluster.addWorker(t, dist(t))
	deployWeb(cluster.planes[0], cluster.worker)
	web := "deployment/web-" + cluster.worker.Name
	writes := startWriter(t, cluster.planes[0], cluster.worker)

	type fault struct {
		name       string
		begin, end func(*trio, *testnode.Node)
	}
	faults := []fault{
		{"loses power", func(_ *trio, n *testnode.Node) { n.PowerCut() }, func(_ *trio, n *testnode.Node) { n.Boot() }},
		{"is cut off from its peers", func(c *trio, n *testnode.Node) { c.partition(n, "--insert") }, func(c *trio, n *testnode.Node) { c.partition(n, "--delete") }},
		{"is unplugged", func(_ *trio, n *testnode.Node) { n.Unplug() }, func(_ *trio, n *testnode.Node) { n.Plug() }},
	}
	for _, fault := range faults {
		for i := range cluster.planes {
			n, what := cluster.planes[i], fmt.Sprintf("control plane %d %s", i+1, fault.name)
			cluster.putAllOn(t, n)
			writes.pause(t)
			fault.begin(cluster, n)
			pause := writes.pause(t)
			fault.end(cluster, n)
			cluster.awaitAllReady(t)
			t.Logf("%s: writes paused for %s, and for %s on its return", what, pause, writes.pause(t))
		}
	}
	for _, n := range cluster.planes {
		writes.wantNoneLost(t, n)
	}

	first, second, worker := cluster.planes[0], cluster.planes[1], cluster.worker
	kubectl := []string{"hyperkube", "kubectl", "--kubeconfig=/root/.kube/config", "--request-timeout=20s"}
	lookUp := "busybox nslookup -type=a -timeout=2 -retry=1 kubernetes.default.svc.cluster.local"
	second.Await("4", append(kubectl, "get", "daemonset", "hyperkube-dns", "--namespace=kube-system", "--output=jsonpath={.status.numberReady}")...)
	second.Await("10.96.0.1", append(kubectl, "exec", web, "--", "sh", "-c", lookUp)...)
	pod := worker.Run("hyperkube", "crictl", "ps", "--quiet", "--name=^web$")
	first.PowerCut()
	cut := time.Now()
	t.Run("pods keep their names, and the Service kubernetes drops the dead server", func(t *testing.T) {
		worker.For(t).Run("hyperkube", "crictl", "exec", pod, "sh", "-ec", "for i in $(busybox seq 30); do "+lookUp+"; done")
		addresses := append(kubectl, "get", "endpointslice", "kubernetes", "--output=jsonpath={.endpoints[*].addresses}")
		testnode.Until(t, "the Service to drop "+first.IP, func() error {
			if listed, err := second.Try(addresses...); err != nil || strings.Contains(listed, first.IP) {
				return fmt.Errorf("it has %s: %w", listed, err)
			}
			return nil
		})
		t.Logf("the Service dropped it after %s", time.Since(cut).Round(time.Second))
	})
	worker.Reboot()
	t.Run("the worker reboots and rejoins while the first node is down", func(t *testing.T) {
		second, worker := second.For(t), worker.For(t)
		awaitSetup(worker)
		awaitHeartbeat(t, second, worker)
		status := strings.Join(strings.Fields(worker.Await("", "hyperkube", "node", "status")), " ")
		wantText(t, "the status", status, "network built-in healthy", "dns built-in healthy")
		second.Await("", append(kubectl, "delete", "pods", "--selector=app=web-"+worker.Name)...)
		second.Await(testnode.WorkloadGreeting, append(kubectl, fetchFrom(web, "web-"+worker.Name)[1:]...)...)
		t.Log(worker.Run("journalctl", "--unit=hyperkube-balancer", "--output=short-precise", "--no-hostname"))
	})
}
