package fakeapi

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Node returns a Node with these addresses and pod ranges.
func Node(name string, addresses []string, podRanges ...string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{PodCIDRs: podRanges}}
	node.Labels = map[string]string{"hyperkube/network": "true"}
	for _, address := range addresses {
		node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address})
	}
	return node
}

// Pod returns a running pod with these addresses.
func Pod(namespace, name, node string, addresses ...string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"name": name}}}
	pod.Spec.Containers = []corev1.Container{{Name: "main", Image: "example.test/none"}}
	pod.Spec.NodeName, pod.Status.Phase = node, corev1.PodRunning
	for _, address := range addresses {
		pod.Status.PodIPs = append(pod.Status.PodIPs, corev1.PodIP{IP: address})
	}
	return pod
}

// AllowOnly returns a policy that lets the Pod of this name take connections only from the Pods of those names.
func AllowOnly(namespace, name string, from ...string) *networkingv1.NetworkPolicy {
	named := func(name string) metav1.LabelSelector {
		return metav1.LabelSelector{MatchLabels: map[string]string{"name": name}}
	}
	policy := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	policy.Spec.PodSelector, policy.Spec.PolicyTypes = named(name), []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
	for _, peer := range from {
		policy.Spec.Ingress = append(policy.Spec.Ingress, networkingv1.NetworkPolicyIngressRule{
			From: []networkingv1.NetworkPolicyPeer{{PodSelector: new(named(peer))}},
		})
	}
	return policy
}
