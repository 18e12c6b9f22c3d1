package setup

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
)

func (n *testNode) wantRanges(want string) {
	n.T.Helper()
	stored, err := state.ReadSettings(n.Machine)
	n.check(err)
	if got := fmt.Sprint(stored.Cluster.PodRanges, stored.Cluster.ServiceRanges); got != want {
		n.T.Errorf("the ranges are %s, not %s", got, want)
	}
}

func TestDefaultRangesAvoidTheHostsNetworksAndThenStay(t *testing.T) {
	for want, arrange := range map[string]func(*testNode){
		"[10.244.0.0/16] [10.96.0.0/12]": func(n *testNode) {
			n.AddAddress("flannel.1", "10.244.0.0/32")
			n.AddRoute("0.0.0.0/1", "192.0.2.1")
		},
		"[10.212.0.0/16] [10.96.0.0/12]":  func(n *testNode) { n.AddAddress("eth1", "10.244.3.7/23") },
		"[10.244.0.0/16] [10.213.0.0/16]": func(n *testNode) { n.Write("/etc/resolv.conf", "nameserver 10.100.0.53\n") },
		"[172.28.0.0/16] [172.29.0.0/16]": func(n *testNode) { n.AddRoute("10.0.0.0/8", "192.0.2.1") },
	} {
		n := newNode(t)
		arrange(n)
		n.configure(master)
		n.wantRanges(want)
		n.SetIdentity("node1", "192.0.2.11")
		n.Write("/etc/resolv.conf", "nameserver 192.0.2.53\n")
		n.Reboot()
		n.configure(master)
		n.wantRanges(want)
		// As after a first set-up that failed before the API answered.
		n.Delete(state.ClusterFile.Path)
		n.configure(master)
		n.wantRanges(want)
	}
}

func TestANameThatNoNodeCanHaveIsRefusedAtOnce(t *testing.T) {
	n, long := newNode(t), strings.Repeat("a", 64)
	n.wantRefusal(master+"HOSTNAME_OVERRIDE: "+long, "64 characters", "at most 63")
	n.SetIdentity(long, "192.0.2.11")
	n.wantRefusal(master, "64 characters", "set HOSTNAME_OVERRIDE")
	n.configure(master + "HOSTNAME_OVERRIDE: " + long[1:])
}

func (n *testNode) wantAddress(want string) {
	n.T.Helper()
	if got, _ := state.ServerFlags(n.Machine, component.Kubelet).Lookup("node-ip"); got != want {
		n.T.Errorf("the node's address is %s, not %s", got, want)
	}
}

// behindNAT moves the default route to another interface, which has this address.
func (n *testNode) behindNAT(address string) {
	for i := range n.Addresses {
		n.Addresses[i].Default = false
	}
	n.AddAddress("nat0", address)
	n.Addresses[len(n.Addresses)-1].Default = true
}

func TestANodeTakesTheAddressByWhichItMeetsItsCluster(t *testing.T) {
	const nat = "172.16.9.15/24"
	control := newNode(t)
	control.behindNAT(nat)
	control.configure(master + "KUBERNETES_MASTER_NAME: 192.0.2.11\n")
	control.wantAddress("192.0.2.11")

	worker, env := control.worker(t, "node2", "192.0.2.12")
	worker.behindNAT(nat)
	worker.configure(env)
	worker.wantAddress("192.0.2.12")
	// That interface is late at a boot.
	worker.Addresses = slices.DeleteFunc(worker.Addresses, func(own machine.Address) bool { return own.Device == "eth0" })
	worker.configure(env)
	worker.wantAddress("192.0.2.12")
	worker.AddAddress("eth0", "192.0.2.13/24")
	worker.configure(env)
	worker.wantAddress("192.0.2.13")

	older, env := control.worker(t, "node3", "192.0.2.14")
	older.behindNAT(nat)
	older.configure(env + "NODE_IP: 172.16.9.15\n")
	older.configure(env)
	older.wantAddress("172.16.9.15")

	// The name may be an address that moves between control planes.
	shared := newNode(t)
	shared.AddAddress("eth0", "192.0.2.100/32")
	shared.behindNAT(nat)
	shared.configure(master + "KUBERNETES_MASTER_NAME: 192.0.2.100\n")
	shared.wantAddress("192.0.2.11")

	guest := newNode(t)
	guest.behindNAT("10.0.2.15/24")
	guest.configure(master)
	guest.wantAddress("192.0.2.11")
}

func TestInotifyInstancesAreRaisedAndNeverLowered(t *testing.T) {
	const live = "/proc/sys/fs/inotify/max_user_instances"
	for _, c := range []struct{ now, hostFile, want string }{
		{"128", "", "8192"},
		{"20000", "", "20000"},
		{"128", "fs.inotify.max_user_instances = 1024\n", "8192"},
		{"8192", "# mine\r\n-fs/inotify/max_user_instances=30000\r\n", "30000"},
	} {
		n := newNode(t)
		n.Write(live, c.now+"\n")
		n.Write("/etc/sysctl.d/10-host.conf", c.hostFile)
		n.configure(master)
		if n.Text(live) != c.want+"\n" || !strings.Contains(n.Text(render.SysctlFile), "max_user_instances = "+c.want+"\n") {
			t.Errorf("%+v: it is %s\n%s", c, n.Text(live), n.Text(render.SysctlFile))
		}
	}
}

func TestAHostKeepsTakingRouterAdvertisements(t *testing.T) {
	const env = master + "CLUSTER_IP_RANGE: 10.244.0.0/16,fd00:244::/56\n"
	host := func() *testNode {
		n := newNode(t)
		n.AddAddress("eth0.7", "2001:db8:7::2/64")
		n.AddAddress("eth1", "2001:db8:1::2/64")
		n.AddAddress("docker0", "172.17.0.1/16")
		for device, value := range map[string]string{"eth0.7": "1", "eth1": "0", "docker0": "1"} {
			n.Write("/proc/sys/net/ipv6/conf/"+device+"/accept_ra", value+"\n")
		}
		return n
	}
	n := host()
	for range 2 {
		n.configure(env)
		if text := n.Text(render.SysctlFile); strings.Count(text, "accept_ra") != 1 ||
			!strings.Contains(text, "net/ipv6/conf/eth0.7/accept_ra = 2\nnet.ipv6.conf.all.forwarding = 1\n") {
			t.Error(text)
		}
	}
	if strings.Contains(strings.Join(n.did, " "), "accept_ra") {
		t.Errorf("a second run did %q", n.did)
	}
	router := host()
	router.Write("/etc/sysctl.conf", "net.ipv6.conf.all.forwarding=1\n")
	if router.configure(env); strings.Contains(router.Text(render.SysctlFile), "accept_ra") {
		t.Error("a router is made to take advertisements")
	}
}

func TestPodsAreLetIntoTheirNodeAndClosedPortsAreNamed(t *testing.T) {
	n := newNode(t)
	n.Write(fakenode.FilterTable("iptables"), "-P INPUT DROP\n-A INPUT -p tcp -m tcp --dport 10250 -j ACCEPT\n")
	n.configure(master + "KUBE_APISERVER_PORT: 8443\n")
	if rules := n.Text(fakenode.FilterTable("iptables")); !strings.Contains(rules, "-A INPUT -j HYPERKUBE-INPUT") ||
		!strings.Contains(rules, "-A HYPERKUBE-INPUT -i cni0 -j ACCEPT") {
		t.Error(rules)
	}
	if !strings.Contains(n.Said(), "closes 8443/tcp (the API server), 4789/udp (the pod network) to") {
		t.Error(n.Said())
	}
}

func TestPodsAreBlockedUntilTheAgentRuns(t *testing.T) {
	closed := func(n *testNode) bool { return n.Text(fakenode.NetworkFile(machine.Routing)) == "closed" }
	for builtins, want := range map[string]bool{"network": true, "policy": true, "dns": false} {
		n := newNode(t)
		if n.configure(master + "KUBE_BUILTINS: " + builtins); closed(n) != want {
			t.Errorf("%s: at first, closed is %t", builtins, !want)
		}
		n.Reboot()
		if n.check(podnet.CloseAtBoot(t.Context(), n.Machine)); closed(n) != want {
			t.Errorf("%s: after a boot, closed is %t", builtins, !want)
		}
		if n.configure(master + "KUBE_BUILTINS: none"); closed(n) {
			t.Errorf("%s: it stays closed with no agent to come", builtins)
		}
	}
}
