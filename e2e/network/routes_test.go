//go:build e2e

package network

import (
	"net/netip"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/testkit/fakeapi"
)

// ours prints all that an agent may have left.
const ours = `ip route show proto 104; ip -6 route show proto 104; ip -brief link show type vxlan
	nft list tables | grep hyperkube || true`

func TestPodsReachEachOtherAcrossNodes(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	a, b := l.hosts[0], l.hosts[1]
	// It is from before the agent, with the plugin's own masquerading and the uplink's MTU.
	old := a.addPod("old", podnet.Config, 1500)
	client, server := a.pod("client"), b.pod("server").serve()
	b.serve()
	works := func() {
		t.Helper()
		client.reaches(server, client.addresses)
		old.reaches(server, old.addresses)
		client.reaches(&b.place, a.addresses)
	}
	owner := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "agent"}}
	l.api.Put(owner)
	const flags = " --period=200ms --daemonset=agent"

	l.start("--network=vxlan"+flags, a, b)
	works()
	a.reaches(server, []netip.Addr{a.ranges[0].Addr().Next(), a.ranges[1].Addr().Next()})
	a.await("mtu 1450", "ip link show hyperkube-vx")
	a.shell("ip route get 10.96.0.1; ip route get fd01::1; ip route add default dev eth0")
	a.await("<>", `echo "<$(ip route show 10.96.0.0/12)>"`)
	a.shell("ip route delete default")

	// With nothing wrong, it writes nothing.
	before := a.shell("nft --handle list table inet hyperkube; ip -o link show hyperkube-vx")
	if events, _ := a.try("timeout 1 ip monitor route neigh dev hyperkube-vx"); events != "" ||
		before != a.shell("nft --handle list table inet hyperkube; ip -o link show hyperkube-vx") {
		t.Errorf("an idle agent changes things:\n%s", events)
	}

	l.api.Delete(b.object)
	client.loses(server)
	if left := a.shell("bridge fdb show dev hyperkube-vx; ip neigh show dev hyperkube-vx nud permanent"); left != "" {
		t.Errorf("a deleted Node left:\n%s", left)
	}
	l.swapFamilies()
	a.await("mtu 1430", "ip link show hyperkube-vx")
	works()

	l.start("--network=routes"+flags, a, b)
	works()
	a.reaches(server, a.addresses)
	if left := a.shell(ours); strings.Contains(left, "hyperkube-vx") {
		t.Errorf("the tunnel outlives its mode:\n%s", left)
	}
	far := fakeapi.Node("far", []string{"198.51.100.1"}, "10.128.9.0/24")
	l.api.Put(far)
	a.awaitAnswer("far, since 198.51.100.1 is on no subnet of this node")
	l.api.Delete(far)
	a.awaitAnswer("status 200")

	// Another CNI on one node, and the DaemonSet's end on the other: only masquerading stays.
	l.start("--network=vxlan --policy"+flags, a, b)
	b.write(podnet.ConfigDir+"/10-other.conf", `{"name": "other", "type": "other"}`)
	b.awaitAnswer("another network")
	l.api.Delete(owner)
	a.awaitAnswer("is gone")
	for _, h := range l.hosts {
		h.await("<table inet hyperkube-nat>", `echo "<$(`+ours+`)>"`)
	}
	client.reaches(&b.place, a.addresses)
}

func TestOnlyNodesSendIntoTheTunnel(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	a, b := l.hosts[0], l.hosts[1]
	l.start("--network=vxlan", a, b)
	client, server := a.pod("client"), b.pod("server").serve()
	client.reaches(server, client.addresses)
	// The tunnel's packets as they would come from a machine that is no Node.
	a.shell(`ip address add 192.0.2.250/24 dev eth0
		nft 'add table test; add chain test c { type filter hook output priority raw; }
			add rule test c udp dport 4789 ip saddr set 192.0.2.250 notrack'`)
	client.loses(server)
	b.stop()
	b.shell("nft flush chain inet hyperkube tunnel-input")
	client.reaches(server, client.addresses)
}
