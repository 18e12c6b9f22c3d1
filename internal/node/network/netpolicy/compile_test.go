package netpolicy

import (
	"net/netip"
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hyperpack/internal/testkit/fakeapi"
	"hyperpack/internal/testkit/policytest"
)

var ip = netip.MustParseAddr

func clusterOf(world policytest.World) Cluster {
	cluster := Cluster{Namespaces: map[string]labels.Set{}}
	for _, namespace := range world.Namespaces {
		cluster.Namespaces[namespace.Name] = namespace.Labels
	}
	for _, from := range world.Pods {
		if pod := NewPod(from); pod != nil {
			cluster.Pods = append(cluster.Pods, pod)
		}
	}
	for _, policy := range world.Policies {
		cluster.Policies = append(cluster.Policies, NewPolicy(policy))
	}
	return cluster
}

// lets reads an Enforcement as its comments say. The end-to-end tests have the kernel read it.
func (e *Enforcement) lets(direction Direction, c policytest.Connection) bool {
	own, other, side := c.To, c.From, e.Sides[direction]
	if direction == Egress {
		own, other = other, own
	}
	matches := func(rule Rule) bool {
		peer, ports := rule.Peer, rule.Ports
		inBlock := func(block netip.Prefix) bool { return block.Contains(other) }
		inRange := func(r Range) bool { return r.First <= int(c.Port) && int(c.Port) <= r.Last }
		return (peer.Group == "" || slices.Contains(e.Groups[peer.Group], other)) &&
			(!peer.Block.IsValid() || inBlock(peer.Block) && !slices.ContainsFunc(peer.Except, inBlock)) &&
			(ports.Protocol == "" || ports.Protocol == c.Protocol && (slices.ContainsFunc(ports.Ranges, inRange) ||
				slices.Contains(e.NamedPorts[ports.Named], netip.AddrPortFrom(c.To, uint16(c.Port)))))
	}
	policies, known := side.Pods[own]
	return !side.Guarded || known && (own == other || len(policies) == 0 ||
		slices.ContainsFunc(policies, func(name string) bool { return slices.ContainsFunc(side.Policies[name], matches) }))
}

func TestRandomClustersAgreeWithTheReference(t *testing.T) {
	var places []policytest.Place
	nodeOf := map[netip.Addr]string{}
	for _, p := range [][3]string{
		{"one", "10.244.1.2", "fd00::102"}, {"one", "10.244.1.3", "fd00::103"}, {"one", "10.244.1.4", "fd00::104"},
		{"two", "10.244.2.2", "fd00::202"}, {"two", "10.244.2.3", "fd00::203"}, {"", "192.0.2.9", "2001:db8::9"},
	} {
		places = append(places, policytest.Place{Node: p[0], Addresses: []netip.Addr{ip(p[1]), ip(p[2])}})
		nodeOf[ip(p[1])], nodeOf[ip(p[2])] = p[0], p[0]
	}
	verdicts, connections := map[bool]int{}, policytest.Connections(places)
	for seed := range uint64(400) {
		world := policytest.Random(seed, places)
		cluster := clusterOf(world)
		nodes := map[string]*Enforcement{"one": Compile("one", cluster), "two": Compile("two", cluster), "": {}}
		for _, c := range connections {
			got := nodes[nodeOf[c.From]].lets(Egress, c) && nodes[nodeOf[c.To]].lets(Ingress, c)
			if verdicts[got]++; got != world.Allows(c) {
				t.Fatalf("seed %d: %v is allowed: %t\n%v", seed, c, got, world.Policies)
			}
		}
		slices.Reverse(cluster.Pods)
		slices.Reverse(cluster.Policies)
		if !reflect.DeepEqual(Compile("one", cluster), nodes["one"]) {
			t.Fatalf("seed %d: the result depends on the order of the objects", seed)
		}
	}
	if min(verdicts[true], verdicts[false]) < (verdicts[true]+verdicts[false])/5 {
		t.Errorf("the clusters are too one-sided to show much: %v", verdicts)
	}
}

func TestWhoHoldsAnAddress(t *testing.T) {
	const address = "10.244.1.2"
	pod := func(name string, created int64, edit func(*corev1.Pod)) *corev1.Pod {
		pod := fakeapi.Pod("x", name, "one", address)
		pod.CreationTimestamp = metav1.Unix(created, 0)
		if edit != nil {
			edit(pod)
		}
		return pod
	}
	leaving := func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{} }
	for name, c := range map[string]struct {
		pods          []*corev1.Pod
		sandbox, want string
	}{
		"the newer pod":         {pods: []*corev1.Pod{pod("new", 2, nil), pod("old", 1, nil)}, want: "new"},
		"the one that stays":    {pods: []*corev1.Pod{pod("new", 2, leaving), pod("old", 1, nil)}, want: "old"},
		"one that is leaving":   {pods: []*corev1.Pod{pod("old", 1, leaving)}, want: "old"},
		"not a finished one":    {pods: []*corev1.Pod{pod("job", 1, func(p *corev1.Pod) { p.Status.Phase = "Succeeded" })}},
		"not a stale status":    {pods: []*corev1.Pod{pod("old", 1, nil)}, sandbox: "unseen"},
		"the sandbox's, early":  {[]*corev1.Pod{pod("old", 2, nil), fakeapi.Pod("x", "new", "one")}, "new", "new"},
		"no namesake elsewhere": {pods: []*corev1.Pod{fakeapi.Pod("x", "new", "two")}, sandbox: "new"},
	} {
		cluster := clusterOf(policytest.World{Pods: c.pods, Policies: []*networkingv1.NetworkPolicy{fakeapi.AllowOnly("y", "z")}})
		if c.sandbox != "" {
			cluster.Sandboxes = map[netip.Addr]types.NamespacedName{ip(address): {Namespace: "x", Name: c.sandbox}}
		}
		e := Compile("one", cluster)
		open := e.lets(Ingress, policytest.Connection{From: ip("192.0.2.9"), To: ip(address)})
		if got := e.Holders[ip(address)].Name; got != c.want || open != (c.want != "") {
			t.Errorf("%s: the holder is %q, and open: %t", name, got, open)
		}
	}
}

func TestWhatCannotBeReadAllowsNothing(t *testing.T) {
	unreadable := metav1.LabelSelector{MatchLabels: map[string]string{"a": "not a value"}}
	type peers = []networkingv1.NetworkPolicyPeer
	for name, rule := range map[string]networkingv1.NetworkPolicyIngressRule{
		"a later API's peer":  {From: peers{{}}},
		"a pod selector":      {From: peers{{PodSelector: &unreadable}}},
		"a namespace's":       {From: peers{{NamespaceSelector: &unreadable}}},
		"an unseen namespace": {From: peers{{NamespaceSelector: &metav1.LabelSelector{}}}},
		"an exception":        {From: peers{{IPBlock: &networkingv1.IPBlock{CIDR: "0.0.0.0/0", Except: []string{"ten"}}}}},
		"a protocol":          {Ports: []networkingv1.NetworkPolicyPort{{Protocol: new(corev1.Protocol("tcp accept;"))}}},
		"the subjects":        {},
	} {
		policy := fakeapi.AllowOnly("x", "server")
		policy.Spec.Ingress = []networkingv1.NetworkPolicyIngressRule{rule}
		if name == "the subjects" {
			policy.Spec.PodSelector = unreadable
		}
		pods := []*corev1.Pod{fakeapi.Pod("x", "server", "one", "10.244.1.2"), fakeapi.Pod("x", "client", "one", "10.244.1.3")}
		e := Compile("one", clusterOf(policytest.World{Pods: pods, Policies: []*networkingv1.NetworkPolicy{policy}}))
		if e.lets(Ingress, policytest.Connection{From: ip("10.244.1.3"), To: ip("10.244.1.2"), Protocol: "tcp accept;", Port: 80}) {
			t.Errorf("%s lets the client in", name)
		}
	}
}

func TestNothingOverlapsInWhatTheKernelGets(t *testing.T) {
	block, _ := parseBlock(&networkingv1.IPBlock{
		CIDR: "010.1.2.3/8", Except: []string{"10.1.2.0/24", "10.1.0.0/16", "10.2.0.9/16", "10.1.0.0/24", "10.2.0.0/16"},
	})
	prefix := netip.MustParsePrefix
	want := Peer{Block: prefix("10.0.0.0/8"), Except: []netip.Prefix{prefix("10.1.0.0/16"), prefix("10.2.0.0/16")}}
	if !reflect.DeepEqual(block, want) {
		t.Errorf("got %v, want %v", block, want)
	}
	if diff := cmp.Diff([]Range{{1, 9}, {11, 11}}, merge([]Range{{11, 11}, {2, 3}, {1, 7}, {8, 9}})); diff != "" {
		t.Error(diff)
	}
}

func TestASidecarsPortHasAName(t *testing.T) {
	pod := fakeapi.Pod("x", "server", "one", "10.244.1.2")
	pod.Spec.InitContainers = []corev1.Container{
		{Ports: []corev1.ContainerPort{{Name: "web", ContainerPort: 80}}},
		{Ports: []corev1.ContainerPort{{Name: "web", ContainerPort: 81}}, RestartPolicy: new(corev1.ContainerRestartPolicyAlways)},
	}
	policy := fakeapi.AllowOnly("x", "server")
	web := []networkingv1.NetworkPolicyPort{{Port: new(intstr.Parse("web"))}}
	policy.Spec.Ingress = []networkingv1.NetworkPolicyIngressRule{{Ports: web}}
	e := Compile("one", clusterOf(policytest.World{Pods: []*corev1.Pod{pod}, Policies: []*networkingv1.NetworkPolicy{policy}}))
	for port, want := range map[int32]bool{80: false, 81: true} {
		if e.lets(Ingress, policytest.Connection{From: ip("192.0.2.9"), To: ip("10.244.1.2"), Protocol: "TCP", Port: port}) != want {
			t.Errorf("port %d: want allowed to be %t", port, want)
		}
	}
}
