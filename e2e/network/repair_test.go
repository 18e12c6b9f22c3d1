//go:build e2e

package network

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/testkit/fakeapi"
)

// programmed prints all that an agent keeps, in an order that does not depend on how it got there.
const programmed = `{ for table in "inet hyperkube" "inet hyperkube-nat" "bridge hyperkube-ports"; do nft list table $table; done
	ip route show proto 104; ip -6 route show proto 104; ip neigh show dev hyperkube-vx nud permanent; bridge fdb show dev hyperkube-vx
	ip -o address show dev hyperkube-vx scope global | cut -d' ' -f2-
	ip -details link show hyperkube-vx | grep -oE 'UP,|mtu [0-9]+|ether [^ ]+|master|dstport [0-9]+|nolearning'; } 2>&1 | sort | md5sum`

func TestEventsAloneRepairWhatIsRemovedOrSpoiled(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	a, b := l.hosts[0], l.hosts[1]
	client, server := a.pod("client"), b.pod("server").serve()
	l.api.Put(fakeapi.Pod("x", "client", "a", client.texts()...), fakeapi.Pod("x", "server", "b", server.texts()...),
		fakeapi.AllowOnly("x", "server", "client"))
	l.start("--network=vxlan --policy --period=1h", a, b)
	client.reaches(server, client.addresses)
	sound, peer := b.shell(programmed), a.shell("ip -brief link show hyperkube-vx | awk '{print $3}'")
	lastRule := func(chain string) string {
		return fmt.Sprintf("%[1]s handle $(nft --handle list chain %[1]s | sed -n 's/.*# handle //p' | tail -n 1)", chain)
	}
	for _, damage := range []string{
		"ip link delete hyperkube-vx", "ip link set hyperkube-vx down", "ip link set hyperkube-vx address 02:00:00:00:00:01",
		"ip link set hyperkube-vx mtu 1300", "ip link set hyperkube-vx master cni0", "ip address flush dev hyperkube-vx scope global",
		"ip route flush proto 104", "ip -6 route flush proto 104", "ip route replace blackhole 10.128.0.0/24 proto 104",
		"ip route replace 10.128.0.0/24 dev eth0", "ip route change 10.128.0.0/24 via 10.128.0.1 dev hyperkube-vx onlink proto 104 mtu 600",
		"ip neigh flush dev hyperkube-vx nud permanent", "ip neigh replace 10.128.0.1 lladdr 02:00:00:00:00:01 dev hyperkube-vx",
		"bridge fdb flush dev hyperkube-vx self permanent", "bridge fdb replace " + peer + " dev hyperkube-vx dst 192.0.2.9",
		"bridge fdb replace " + peer + " dev hyperkube-vx dst 192.0.2.1 port 9", "bridge fdb replace " + peer + " dev hyperkube-vx dst 192.0.2.1 vni 9",
		"nft flush ruleset", "nft flush table inet hyperkube-nat", "nft delete table bridge hyperkube-ports",
		"nft add table inet hyperkube '{ flags dormant; }'", "nft delete chain inet hyperkube tunnel-forward",
		"nft add chain inet hyperkube tunnel-input '{ policy drop; }'", "nft delete rule " + lastRule("inet hyperkube ingress"),
		"nft replace rule " + lastRule("inet hyperkube ingress") + " accept", "nft insert rule inet hyperkube sources drop",
		"nft 'delete element inet hyperkube nodes-4 { 192.0.2.1 }; add element inet hyperkube nodes-4 { 192.0.2.9 }'",
		"nft flush map bridge hyperkube-ports ports",
	} {
		// With the agent paused, the test can see that the damage is one.
		pid := b.agent.Process.Pid
		must(t, syscall.Kill(pid, syscall.SIGSTOP))
		damaged, err := b.try(damage + "\n" + programmed)
		must(t, syscall.Kill(pid, syscall.SIGCONT))
		if must(t, err); damaged == sound {
			t.Errorf("%s changes nothing", damage)
		}
		b.await(sound, "# "+damage+"\n"+programmed)
	}
	client.reaches(server, client.addresses)
}

// setRelease makes a host's Node ready. An earlier release leaves out the label of the tunnel.
func (h *host) setRelease(tunnelLabel string) {
	h.object.Labels[kube.ReleaseLabel], h.object.Labels[builtin.TunnelLabel] = "current", tunnelLabel
	h.object.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	h.object.Status.DaemonEndpoints.KubeletEndpoint.Port = 10250
}

const probe = "curl --silent --request POST http://" + builtin.AgentAddress + "/traffic"

func TestTheProbeNamesTheCause(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	a, b := l.hosts[0], l.hosts[1]
	a.setRelease("current")
	b.setRelease("current")
	const passes = `[{"node":"b"}]`
	drop := func(hook, match string) {
		b.shell(fmt.Sprintf(`nft 'add table inet site; delete table inet site; add table inet site
			add chain inet site c { type filter hook %s priority -200; }; add rule inet site c %s'`, hook, match))
	}
	l.start("--network=vxlan --policy", a, b)
	a.await(passes, probe)

	server := b.podWithMTU("server", 1450).serve()
	l.api.Put(fakeapi.Pod("x", "server", "b", server.texts()...))
	drop("forward", "drop")
	a.await("does not forward them to its pods", probe)
	drop("forward", "accept")
	a.await(passes, probe)
	policy := fakeapi.AllowOnly("x", "server", "nobody")
	l.api.Put(policy)
	a.loses(server)
	a.await(passes, probe)
	l.api.Delete(policy)

	drop("input", "iifname eth0 drop")
	a.await(`"skipped":"it does not answer at 192.0.2.2"`, probe)
	drop("input", "iifname eth0 meta length gt 1410 drop")
	a.await("ip link set eth0 mtu 1400", probe)
	a.shell("ip link set eth0 mtu 1400")
	b.shell("ip link set eth0 mtu 1400")
	a.await(passes, probe)
	client := a.podWithMTU("client", 1450)
	client.reaches(server, client.addresses)

	drop("input", "udp dport 4789 drop")
	a.await("UDP port 4789 does not pass between this node and b", probe)
	b.await("UDP port 4789 does not pass between this node and a", probe)
	l.start("--network=vxlan --tunnel-port=8472", a)
	a.await("b refuses UDP port 8472", probe)
	l.start("--network=vxlan --tunnel-port=8472 --tunnel-offload", a, b)
	a.await(passes, probe)
	drop("input", "iifname hyperkube-vx meta l4proto tcp drop")
	a.await("KUBE_TUNNEL_OFFLOAD: false", probe)
	drop("input", "accept")

	// Like a node of an earlier release, b keeps the standard port.
	b.setRelease("")
	l.start("--network=vxlan --tunnel-offload", b)
	for _, flags := range []string{"", " --tunnel-offload"} {
		l.start("--network=vxlan --tunnel-port=8472"+flags, a)
		client.reaches(server, client.addresses)
	}
	if said := a.shell(probe); strings.Contains(said, "b") {
		t.Errorf("a node that cannot answer is probed: %s", said)
	}

	b.setRelease("current")
	l.start("--network=routes", a, b)
	a.await(passes, probe)
}
