package netfilter

import (
	"hash/maphash"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/knftables"

	"hyperpack/internal/node/network/netpolicy"
	"hyperpack/internal/testkit/policytest"
)

// What the rules mean is for the end-to-end tests, in which a kernel reads them.

func randomNetwork(seed uint64) Network {
	ip, prefix := netip.MustParseAddr, netip.MustParsePrefix
	world := policytest.Random(seed, []policytest.Place{
		{Node: "one", Addresses: []netip.Addr{ip("10.244.1.2"), ip("fd00:0:0:1::2")}},
		{Node: "one", Addresses: []netip.Addr{ip("10.244.1.3"), ip("fd00:0:0:1::3")}},
		{Node: "two", Addresses: []netip.Addr{ip("10.244.2.2"), ip("fd00:0:0:2::2")}},
	})
	cluster := netpolicy.Cluster{Namespaces: map[string]labels.Set{"x": nil, "y": nil}}
	for _, from := range world.Pods {
		if pod := netpolicy.NewPod(from); pod != nil {
			cluster.Pods = append(cluster.Pods, pod)
		}
	}
	for _, policy := range world.Policies {
		cluster.Policies = append(cluster.Policies, netpolicy.NewPolicy(policy))
	}
	return Network{
		Bridge: "cni0", Policy: netpolicy.Compile("one", cluster),
		ClusterRanges: []netip.Prefix{prefix("10.244.0.0/16"), prefix("fd00::/48")},
		NodeRanges:    []netip.Prefix{prefix("10.244.1.0/24"), prefix("fd00:0:0:1::/64")},
	}
}

// newKeeper sees a new generation in each change of the table.
func newKeeper(nft *knftables.Fake) *Keeper {
	return NewKeeper(nft, func(last Snapshot) (Snapshot, error) {
		if sum := maphash.String(seed, nft.Dump()); sum != last.Sum {
			return Snapshot{last.Generation + 1, sum}, nil
		}
		return last, nil
	})
}

func write(t *testing.T, keeper *Keeper, table *Table) {
	t.Helper()
	if err := keeper.Apply(t.Context(), table); err != nil {
		t.Fatal(err)
	}
}

func contents(nft *knftables.Fake) map[string]bool {
	lines := map[string]bool{}
	for line := range strings.Lines(nft.Dump()) {
		lines[line] = true
	}
	return lines
}

func TestChangesEndAsAWholeWriteDoes(t *testing.T) {
	nft := knftables.NewFake(knftables.InetFamily, Filter)
	keeper := newKeeper(nft)
	for seed := range uint64(100) {
		fresh := knftables.NewFake(knftables.InetFamily, Filter)
		write(t, newKeeper(fresh), Plan(randomNetwork(seed))[Filter])
		write(t, keeper, Plan(randomNetwork(seed))[Filter])
		last := nft.LastTransaction
		if strings.Contains(nft.Dump(), "{ type ip") {
			t.Fatalf("seed %d: a set has its type by name, which crashes Debian 12's nft:\n%s", seed, nft.Dump())
		}
		if diff := cmp.Diff(contents(fresh), contents(nft)); diff != "" || seed > 0 && strings.Contains(last.String(), "delete table") {
			t.Fatalf("seed %d: %s\n%s", seed, diff, last)
		}
		if write(t, keeper, Plan(randomNetwork(seed))[Filter]); nft.LastTransaction != last || !keeper.Verify(true) {
			t.Fatalf("seed %d: the same cluster is written again:\n%s", seed, nft.LastTransaction)
		}
	}
}

func TestDamageIsFixed(t *testing.T) {
	table, nft := Plan(randomNetwork(0))[NAT], knftables.NewFake(knftables.InetFamily, NAT)
	keeper := newKeeper(nft)
	write(t, keeper, table)
	whole := nft.Dump()
	for name, damage := range map[string]func(*knftables.Transaction){
		"deleted":  func(tx *knftables.Transaction) { tx.Delete(&knftables.Table{}) },
		"flushed":  func(tx *knftables.Transaction) { tx.Flush(&knftables.Chain{Name: "masquerading"}) },
		"added to": func(tx *knftables.Transaction) { tx.Add(&knftables.Rule{Chain: "masquerading", Rule: "return"}) },
	} {
		tx := nft.NewTransaction()
		damage(tx)
		if err := nft.Run(t.Context(), tx); err != nil {
			t.Fatal(err)
		}
		intact := keeper.Verify(true)
		if write(t, keeper, table); intact || nft.Dump() != whole {
			t.Errorf("%s: seen as intact: %t\n%s", name, intact, nft.Dump())
		}
	}
}

func TestAWriteThatRacedIsRepeatedOnce(t *testing.T) {
	table, nft := Plan(randomNetwork(0))[NAT], knftables.NewFake(knftables.InetFamily, NAT)
	now := Snapshot{Generation: 2}
	keeper := NewKeeper(nft, func(Snapshot) (Snapshot, error) { return now, nil })
	write(t, keeper, table)
	for i, c := range []struct{ thorough, rewrites bool }{{false, false}, {true, true}, {true, false}} {
		last := nft.LastTransaction
		keeper.Verify(c.thorough)
		now.Generation++
		if write(t, keeper, table); (nft.LastTransaction != last) != c.rewrites {
			t.Errorf("step %d: want %+v", i, c)
		}
	}
}

func TestTheNetworksOwnRules(t *testing.T) {
	network := randomNetwork(0)
	network.ClusterRanges, network.NodeRanges = network.ClusterRanges[:1], network.NodeRanges[:1]
	network.Policy, network.TunnelPort, network.TunnelPeers = nil, 4789, []netip.Addr{netip.MustParseAddr("192.0.2.2")}
	tables := Plan(network)
	if diff := cmp.Diff([]string{
		`oifname "cni0" return`, "meta mark & 0x6000 != 0 return",
		"ip saddr 10.244.1.0/24 ip daddr 10.244.0.0/16 snat ip to ip saddr", "ip saddr 10.244.1.0/24 masquerade fully-random",
	}, tables[NAT].chains["masquerading"].rules); diff != "" {
		t.Error(diff)
	}
	if nodes := tables[Filter].sets["nodes-4"].elements; !cmp.Equal(nodes, map[string]string{"192.0.2.2": ""}) {
		t.Errorf("into the tunnel may send %v", nodes)
	}
}

func TestAUsersTextStaysAComment(t *testing.T) {
	got := *comment("a\"; flush ruleset\n\\é" + strings.Repeat("x", 300))
	if !strings.HasPrefix(got, "a?; flush ruleset???x") || len(got) >= knftables.CommentLengthMax {
		t.Error(got)
	}
}
