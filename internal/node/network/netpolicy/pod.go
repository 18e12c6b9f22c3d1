// Package netpolicy works out what NetworkPolicies allow the pods of one node, in addresses and ports.
// It touches nothing: netfilter gives the result to the kernel.
package netpolicy

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Pod is the part of a pod that policies look at.
type Pod struct {
	name      types.NamespacedName
	node      string
	labels    labels.Set
	addresses []netip.Addr
	ports     []namedPort
	created   int64
	leaving   bool
}

type portName struct {
	protocol corev1.Protocol
	name     string
}

type namedPort struct {
	portName
	number uint16
}

// NewPod returns nil for a pod with no address of its own: one on the host's network, which counts as its node,
// one that is on no node yet, and a finished one, whose status keeps an address that another may have by now.
func NewPod(from *corev1.Pod) *Pod {
	finished := from.Status.Phase == corev1.PodSucceeded || from.Status.Phase == corev1.PodFailed
	if from.Spec.HostNetwork || from.Spec.NodeName == "" || finished {
		return nil
	}
	pod := &Pod{
		name: types.NamespacedName{Namespace: from.Namespace, Name: from.Name}, node: from.Spec.NodeName,
		labels: from.Labels, created: from.CreationTimestamp.Unix(), leaving: from.DeletionTimestamp != nil,
	}
	for _, ip := range from.Status.PodIPs {
		if address, err := netip.ParseAddr(ip.IP); err == nil {
			pod.addresses = append(pod.addresses, address.Unmap().WithZone(""))
		}
	}
	for _, container := range from.Spec.Containers {
		pod.addPorts(container.Ports)
	}
	for _, container := range from.Spec.InitContainers {
		if container.RestartPolicy != nil && *container.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			pod.addPorts(container.Ports)
		}
	}
	return pod
}

func (p *Pod) addPorts(ports []corev1.ContainerPort) {
	for _, port := range ports {
		if port.Name != "" {
			name := portName{cmp.Or(port.Protocol, corev1.ProtocolTCP), port.Name}
			p.ports = append(p.ports, namedPort{name, uint16(port.ContainerPort)})
		}
	}
}

// outranks decides between two pods whose status has one address. The API lags, so the later holder is the true one.
func (p *Pod) outranks(other *Pod) bool {
	if p.leaving != other.leaving {
		return other.leaving
	}
	return cmp.Or(cmp.Compare(p.created, other.created),
		cmp.Compare(p.name.Namespace, other.name.Namespace), cmp.Compare(p.name.Name, other.name.Name)) > 0
}

// holders returns the pod that has each address.
func holders(node string, cluster Cluster) map[netip.Addr]*Pod {
	holder := make(map[netip.Addr]*Pod, len(cluster.Pods))
	local := map[types.NamespacedName]*Pod{}
	for _, pod := range cluster.Pods {
		if pod.node == node {
			local[pod.name] = pod
		}
		for _, address := range pod.addresses {
			if other := holder[address]; other == nil || pod.outranks(other) {
				holder[address] = pod
			}
		}
	}
	for address, name := range cluster.Sandboxes {
		if pod := local[name]; pod != nil {
			holder[address] = pod
		} else {
			delete(holder, address)
		}
	}
	return holder
}

func sortedOnce[T interface {
	comparable
	Compare(T) int
}](values []T) []T {
	slices.SortFunc(values, T.Compare)
	return slices.Compact(values)
}
