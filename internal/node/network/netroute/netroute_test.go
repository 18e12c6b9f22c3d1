package netroute

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/testkit/fakeapi"
	"hyperpack/internal/testkit/fakenetlink"
)

func node(name, addresses, podRanges string) *Node {
	return NewNode(fakeapi.Node(name, strings.Fields(addresses), strings.Fields(podRanges)...))
}

var (
	self = node("a", "192.0.2.1 2001:db8::1", "10.244.0.0/24 fd00::/64")
	peer = node("b", "192.0.2.2 2001:db8::2", "10.244.1.0/24 fd00:0:0:1::/64")
)

func newKernel() *fakenetlink.Kernel { return fakenetlink.New("192.0.2.1/24", "2001:db8::1/64") }

func plan(mode Mode, self *Node, others ...*Node) (Wanted, error) {
	return Plan(Cluster{
		Mode: mode, Port: 8472, PodRanges: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16"), netip.MustParsePrefix("fd00::/48")},
		ServiceRanges: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/12")},
	}, self, append(others, self))
}

func apply(t *testing.T, kernel Kernel, mode Mode, self *Node, others ...*Node) {
	t.Helper()
	wanted, err := plan(mode, self, others...)
	if err == nil {
		err = Apply(kernel, wanted)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Nodes of other releases work out the same hardware addresses, so those here must never change.
func TestWhatEachModeMakes(t *testing.T) {
	for mode, want := range map[Mode]string{
		VXLAN: `address 10.244.0.1/32
address fd00::1/128
link ca:97:81:12:ca:1b from 192.0.2.1 mtu 1450 up
neighbour 10.244.1.1 3e:23:e8:16:00:39
neighbour fe80::3e23:e816:39 3e:23:e8:16:00:39
remote 192.0.2.2 3e:23:e8:16:00:39
route 10.244.1.0/24 via 10.244.1.1 on hyperkube-vx
route 10.96.0.0/12 via <nil> on eth0
route fd00:0:0:1::/64 via fe80::3e23:e816:39 on hyperkube-vx`,
		Routes: `route 10.244.1.0/24 via 192.0.2.2 on any
route 10.96.0.0/12 via <nil> on eth0
route fd00:0:0:1::/64 via 2001:db8::2 on any`,
		None: "",
	} {
		kernel := newKernel()
		apply(t, kernel, mode, self, peer, node("registering", "", "10.244.2.0/24"), node("my-old-name", "192.0.2.1", "10.244.3.0/24"))
		if diff := cmp.Diff(want, kernel.String()); diff != "" || Exists(kernel) != (mode != None) {
			t.Errorf("%s: exists: %t\n%s", mode, Exists(kernel), diff)
		}
	}
}

func TestAnyHistoryEndsAsAFreshStartDoes(t *testing.T) {
	selves := []*Node{self, node("a", "2001:db8::1 192.0.2.1", "10.244.0.0/24"), node("renamed", "192.0.2.1", "10.244.7.0/24")}
	peers := []*Node{peer, node("b", "192.0.2.9 2001:db8::9", "10.244.1.0/24"), node("c", "192.0.2.2 2001:db8::2", "10.244.1.0/24")}
	random, kernel := rand.New(rand.NewPCG(1, 0)), newKernel()
	for step := range 300 {
		mode, self, peer := []Mode{VXLAN, VXLAN, Routes, None}[random.IntN(4)], selves[random.IntN(3)], peers[random.IntN(3)]
		if device, err := kernel.LinkByName(Device); err == nil && random.IntN(3) == 0 {
			device.Attrs().MTU, device.Attrs().Flags = 1000, 0
		}
		fresh := newKernel()
		apply(t, kernel, mode, self, peer)
		apply(t, fresh, mode, self, peer)
		changes := kernel.Changes()
		apply(t, kernel, mode, self, peer)
		if diff := cmp.Diff(fresh.String(), kernel.String()); diff != "" || kernel.Changes() != changes {
			t.Fatalf("step %d: %d needless changes\n%s", step, kernel.Changes()-changes, diff)
		}
	}
}

func TestADefaultRouteStaysAndServesServices(t *testing.T) {
	kernel := newKernel()
	apply(t, kernel, Routes, self)
	everything := networkOf(netip.MustParsePrefix("0.0.0.0/0"))
	if err := kernel.RouteReplace(&netlink.Route{Dst: everything, Gw: net.IPv4(192, 0, 2, 254)}); err != nil {
		t.Fatal(err)
	}
	if apply(t, kernel, Routes, self); kernel.String() != "route 0.0.0.0/0 via 192.0.2.254 on any" {
		t.Error(kernel)
	}
}

func TestABadNodeIsNamedAndStopsNoOther(t *testing.T) {
	for want, bad := range map[string]*Node{
		"0.0.0.0/0, which is outside":      node("z", "192.0.2.3", "0.0.0.0/0"),
		"a and z both claim 10.244.0.0/25": node("z", "192.0.2.3", "10.244.0.0/25"),
		"b and z both claim 10.244.1.0/24": node("z", "192.0.2.3", "10.244.1.0/24"),
		"z has no IPv4 address":            node("z", "2001:db8::3", "10.244.2.0/24"),
		"set KUBE_POD_NETWORK to vxlan":    node("z", "198.51.100.1", "10.244.2.0/24"),
	} {
		kernel, without := newKernel(), newKernel()
		wanted, err := plan(Routes, self, bad, peer)
		if failure := Apply(kernel, wanted); err == nil {
			err = failure
		}
		if apply(t, without, Routes, self, peer); err == nil || !strings.Contains(err.Error(), want) || kernel.String() != without.String() {
			t.Errorf("want %q, got %v\n%s", want, err, kernel)
		}
	}
	wanted, _ := plan(VXLAN, node("a", "203.0.113.1", "10.244.0.0/24"))
	if err := Apply(newKernel(), wanted); err == nil || !strings.Contains(err.Error(), "no interface has this Node's address") {
		t.Error(err)
	}
}

func TestTheTunnelLeavesOutANodeWithNoAgent(t *testing.T) {
	older := fakeapi.Node("b", []string{"192.0.2.2"}, "10.244.1.0/24")
	older.Labels = nil
	for mode, want := range map[Mode]int{VXLAN: 0, Routes: 1} {
		if wanted, err := plan(mode, self, NewNode(older)); err != nil || len(wanted.Routes) != want {
			t.Errorf("%s: %v, %v", mode, wanted.Routes, err)
		}
	}
}

func TestANodeOfAnEarlierReleaseKeepsTheStandardPortAndIsNotProbed(t *testing.T) {
	for name, c := range map[string]struct {
		release, tunnel, remote string
		probed                  bool
	}{
		"current":     {"r2", "r2", "remote 192.0.2.2 ", true},
		"joining":     {"", "", "remote 192.0.2.2 ", false},
		"earlier":     {"r1", "", "remote 192.0.2.2:4789 ", false},
		"rolled back": {"r1", "r2", "remote 192.0.2.2:4789 ", false},
	} {
		object, kernel := fakeapi.Node("b", []string{"192.0.2.2"}, "10.244.1.0/24"), newKernel()
		object.Labels[kube.ReleaseLabel], object.Labels[builtin.TunnelLabel] = c.release, c.tunnel
		object.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		apply(t, kernel, VXLAN, self, NewNode(object))
		if on, _ := kernel.Offload(Device); on || !strings.Contains(kernel.String(), c.remote) || NewNode(object).AnswersProbes != c.probed {
			t.Errorf("%s: offload %t, %+v\n%s", name, on, NewNode(object), kernel)
		}
	}
}
