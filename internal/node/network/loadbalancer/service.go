package loadbalancer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// Class is the loadBalancerClass that asks for this load balancer beside another.
	Class = "hyperkube/loadbalancer"
	// ReadyCondition on a Service says whether it has an address that works, and if not, why.
	ReadyCondition = "hyperkube/LoadBalancerReady"

	// fieldManager owns the status that we write. The API server's record of that tells our addresses from others'.
	fieldManager = "hyperkube-loadbalancer"
	// cleanupFinalizer is put on a Service by a cloud's controller.
	cleanupFinalizer = "service.kubernetes.io/load-balancer-cleanup"
)

// otherControllers are parts of the annotations by which a Service asks for another load balancer, or has one.
var otherControllers = []string{"metallb.io/", "metallb.universe.tf/", "kube-vip.io/", "lbipam.cilium.io/", "purelb.io/"}

// port is written like TCP/80.
type port string

func portOf(protocol corev1.Protocol, number int32) port {
	return port(fmt.Sprintf("%s/%d", cmp.Or(protocol, corev1.ProtocolTCP), number))
}

func portsOf(service *corev1.Service) (ports []port) {
	for _, p := range service.Spec.Ports {
		ports = append(ports, portOf(p.Protocol, p.Port))
	}
	return ports
}

// wrote reports whether we own a field of this name in the Service's status.
func wrote(service *corev1.Service, field string) bool {
	return slices.ContainsFunc(service.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		if entry.Manager != fieldManager {
			return false
		}
		fields, _ := json.Marshal(entry.FieldsV1) // It holds JSON.
		return bytes.Contains(fields, []byte(`"f:`+field+`"`))
	})
}

func addressesOf(service *corev1.Service) (addresses []netip.Addr) {
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		if ip, err := netip.ParseAddr(ingress.IP); err == nil {
			addresses = append(addresses, ip)
		}
	}
	return addresses
}

// isOurs reports whether a Service wants an address, and no other controller has it or is meant to.
func isOurs(service *corev1.Service, otherIsDefault bool) bool {
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer || len(service.Status.LoadBalancer.Ingress) > 0 && !wrote(service, "ingress") {
		return false
	}
	if class := service.Spec.LoadBalancerClass; class != nil {
		return *class == Class
	}
	for key := range service.Annotations {
		if slices.ContainsFunc(otherControllers, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			return false
		}
	}
	return !otherIsDefault && !slices.Contains(service.Finalizers, cleanupFinalizer)
}
