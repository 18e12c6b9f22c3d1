package policytest

import (
	"fmt"
	"math/rand/v2"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// The values that made-up policies and pods use. They are few, so that they often meet.
var (
	Protocols = []corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP}
	Ports     = []int32{80, 81, 82, 83}

	portNames  = []string{"web", "dns"}
	namespaces = []string{"x", "y"}
	keys       = []string{"app", "example.test/tier"}
	values     = []string{"a", "b", ""}
)

// Place is where a pod runs, or with no Node a machine outside the cluster.
type Place struct {
	Node      string
	Addresses []netip.Addr
}

// Connections returns every one that could be tried between two places.
func Connections(places []Place) (all []Connection) {
	for _, from := range places {
		for _, to := range places {
			for i := range from.Addresses {
				for _, protocol := range Protocols {
					for _, port := range Ports {
						all = append(all, Connection{from.Addresses[i], to.Addresses[i], protocol, port})
					}
				}
			}
		}
	}
	return all
}

type dice struct {
	*rand.Rand
	places []Place
}

func pick[T any](d dice, from []T) T { return from[d.IntN(len(from))] }

func upTo[T any](d dice, most int, one func() T) (some []T) {
	for range d.IntN(most + 1) {
		some = append(some, one())
	}
	return some
}

// Random returns a seed's world: a pod at each place, and pods that have only a place's address in their status.
func Random(seed uint64, places []Place) (w World) {
	d := dice{rand.New(rand.NewPCG(seed, 0)), places}
	for _, name := range namespaces {
		w.Namespaces = append(w.Namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: d.labels()}})
	}
	for i, place := range places {
		other := d.pod(fmt.Sprint("other-", i), place)
		if place.Node == "" {
			other.Spec.NodeName, other.Spec.HostNetwork = "elsewhere", true
		} else {
			other.Status.Phase = pick(d, []corev1.PodPhase{corev1.PodSucceeded, corev1.PodFailed})
			w.Pods = append(w.Pods, d.pod(fmt.Sprint("pod-", i), place))
		}
		w.Pods = append(w.Pods, other)
	}
	for i := range 1 + d.IntN(5) {
		w.Policies = append(w.Policies, d.policy(fmt.Sprint("policy-", i)))
	}
	return w
}

func (d dice) labels() map[string]string {
	labels := map[string]string{}
	for _, key := range keys {
		if d.IntN(3) > 0 {
			labels[key] = pick(d, values)
		}
	}
	return labels
}

func (d dice) pod(name string, place Place) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pick(d, namespaces), Name: name, Labels: d.labels()}}
	pod.Spec.NodeName, pod.Status.Phase = place.Node, corev1.PodRunning
	pod.Spec.Containers = []corev1.Container{{Ports: upTo(d, 4, func() corev1.ContainerPort {
		return corev1.ContainerPort{Name: pick(d, portNames), Protocol: pick(d, Protocols), ContainerPort: pick(d, Ports)}
	})}}
	for _, address := range place.Addresses {
		pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: address.String()})
	}
	return pod
}

func (d dice) policy(name string) *networkingv1.NetworkPolicy {
	return &networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{Namespace: pick(d, namespaces), Name: name},
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: *d.selector(),
			PolicyTypes: pick(d, [][]networkingv1.PolicyType{{"Ingress"}, {"Egress"}, {"Ingress", "Egress"}}),
			Ingress: upTo(d, 2, func() networkingv1.NetworkPolicyIngressRule {
				return networkingv1.NetworkPolicyIngressRule{From: upTo(d, 3, d.peer), Ports: upTo(d, 3, d.port)}
			}),
			Egress: upTo(d, 2, func() networkingv1.NetworkPolicyEgressRule {
				return networkingv1.NetworkPolicyEgressRule{To: upTo(d, 3, d.peer), Ports: upTo(d, 3, d.port)}
			}),
		},
	}
}

func (d dice) selector() *metav1.LabelSelector {
	selector := &metav1.LabelSelector{}
	if d.IntN(4) == 0 {
		selector.MatchLabels = map[string]string{pick(d, keys): pick(d, values)}
	}
	selector.MatchExpressions = upTo(d, 1, func() metav1.LabelSelectorRequirement {
		some := []string{pick(d, values), pick(d, values)}
		return pick(d, []metav1.LabelSelectorRequirement{
			{Key: pick(d, keys), Operator: "In", Values: some}, {Key: pick(d, keys), Operator: "NotIn", Values: some},
			{Key: pick(d, keys), Operator: "Exists"}, {Key: pick(d, keys), Operator: "DoesNotExist"},
		})
	})
	return selector
}

func (d dice) peer() networkingv1.NetworkPolicyPeer {
	return pick(d, []networkingv1.NetworkPolicyPeer{
		{PodSelector: d.selector()}, {NamespaceSelector: d.selector()},
		{PodSelector: d.selector(), NamespaceSelector: d.selector()}, {IPBlock: d.block()},
	})
}

// block has bits beyond its mask, and exceptions that repeat and contain each other, as the API allows.
func (d dice) block() *networkingv1.IPBlock {
	family := d.IntN(len(d.places[0].Addresses))
	around := func(hostBits ...int) netip.Prefix {
		address := pick(d, d.places).Addresses[family]
		return netip.PrefixFrom(address, max(0, address.BitLen()-pick(d, hostBits)))
	}
	whole := around(0, 8, 16, 128, 128)
	block := &networkingv1.IPBlock{CIDR: whole.String()}
	for _, except := range upTo(d, 4, func() netip.Prefix { return around(0, 0, 1, 8) }) {
		if except.Bits() > whole.Bits() && whole.Overlaps(except) {
			block.Except = append(block.Except, except.String())
		}
	}
	return block
}

func (d dice) port() networkingv1.NetworkPolicyPort {
	protocol, number := pick(d, Protocols), intstr.FromInt32(pick(d, Ports))
	return pick(d, []networkingv1.NetworkPolicyPort{
		{Protocol: &protocol}, {Protocol: &protocol, Port: &number},
		{Protocol: &protocol, Port: &number, EndPort: new(number.IntVal + d.Int32N(3))},
		{Protocol: &protocol, Port: new(intstr.FromString(pick(d, portNames)))},
	})
}
