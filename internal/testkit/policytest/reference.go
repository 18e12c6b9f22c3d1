// Package policytest makes up clusters with NetworkPolicies, and says what they allow by reading the API's objects
// as its documentation does, one connection at a time. It shares no code with the agent.
package policytest

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// World is a cluster.
type World struct {
	Namespaces []*corev1.Namespace
	Pods       []*corev1.Pod
	Policies   []*networkingv1.NetworkPolicy
}

// Connection is an attempt at one.
type Connection struct {
	From, To netip.Addr
	Protocol corev1.Protocol
	Port     int32
}

// PodAt returns the running pod that has an address to itself, or nil.
func (w World) PodAt(address netip.Addr) *corev1.Pod {
	for _, pod := range w.Pods {
		has := slices.Contains(pod.Status.PodIPs, corev1.PodIP{IP: address.String()})
		if has && pod.Status.Phase == corev1.PodRunning && !pod.Spec.HostNetwork {
			return pod
		}
	}
	return nil
}

// Allows reports whether both ends' policies do.
func (w World) Allows(c Connection) bool {
	return c.From == c.To ||
		w.lets(networkingv1.PolicyTypeEgress, w.PodAt(c.From), c.To, c) &&
			w.lets(networkingv1.PolicyTypeIngress, w.PodAt(c.To), c.From, c)
}

func (w World) lets(direction networkingv1.PolicyType, pod *corev1.Pod, other netip.Addr, c Connection) bool {
	isolated := false
	for _, policy := range w.Policies {
		spec := policy.Spec
		if pod == nil || pod.Namespace != policy.Namespace || !selects(&spec.PodSelector, pod.Labels) ||
			!slices.Contains(spec.PolicyTypes, direction) {
			continue
		}
		isolated = true
		matches := func(peers []networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort) bool {
			isPeer := func(peer networkingv1.NetworkPolicyPeer) bool { return w.isPeer(policy.Namespace, peer, other) }
			isPort := func(port networkingv1.NetworkPolicyPort) bool { return w.isPort(port, c) }
			return (len(peers) == 0 || slices.ContainsFunc(peers, isPeer)) && (len(ports) == 0 || slices.ContainsFunc(ports, isPort))
		}
		for _, rule := range spec.Ingress {
			if direction == networkingv1.PolicyTypeIngress && matches(rule.From, rule.Ports) {
				return true
			}
		}
		for _, rule := range spec.Egress {
			if direction == networkingv1.PolicyTypeEgress && matches(rule.To, rule.Ports) {
				return true
			}
		}
	}
	return !isolated
}

func (w World) isPeer(namespace string, peer networkingv1.NetworkPolicyPeer, address netip.Addr) bool {
	if block := peer.IPBlock; block != nil {
		in := func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(address) }
		return in(block.CIDR) && !slices.ContainsFunc(block.Except, in)
	}
	pod := w.PodAt(address)
	if pod == nil || peer.PodSelector != nil && !selects(peer.PodSelector, pod.Labels) {
		return false
	}
	if peer.NamespaceSelector == nil {
		return pod.Namespace == namespace
	}
	return slices.ContainsFunc(w.Namespaces, func(its *corev1.Namespace) bool {
		return its.Name == pod.Namespace && selects(peer.NamespaceSelector, its.Labels)
	})
}

func (w World) isPort(port networkingv1.NetworkPolicyPort, c Connection) bool {
	switch {
	case *port.Protocol != c.Protocol:
		return false
	case port.Port == nil:
		return true
	case port.EndPort != nil:
		return port.Port.IntVal <= c.Port && c.Port <= *port.EndPort
	case port.Port.Type == intstr.Int:
		return port.Port.IntVal == c.Port
	}
	pod := w.PodAt(c.To)
	named := corev1.ContainerPort{Name: port.Port.StrVal, Protocol: c.Protocol, ContainerPort: c.Port}
	return pod != nil && slices.Contains(pod.Spec.Containers[0].Ports, named)
}

func selects(selector *metav1.LabelSelector, labels map[string]string) bool {
	for key, value := range selector.MatchLabels {
		if its, has := labels[key]; !has || its != value {
			return false
		}
	}
	for _, expression := range selector.MatchExpressions {
		value, has := labels[expression.Key]
		in := has && slices.Contains(expression.Values, value)
		if !map[metav1.LabelSelectorOperator]bool{"In": in, "NotIn": !in, "Exists": has, "DoesNotExist": !has}[expression.Operator] {
			return false
		}
	}
	return true
}
