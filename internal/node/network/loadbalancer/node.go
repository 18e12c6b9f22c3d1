package loadbalancer

import (
	"context"
	"encoding/json"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// reportAnnotation holds a Node's report. A kubelet's credentials may write it, on its own Node only.
const reportAnnotation = "hyperkube/load-balancer"

// reportFormat must not rise while control planes of earlier releases may read reports: add keys instead.
const reportFormat = 1

// report is what a node tells the control planes.
type report struct {
	Format int `json:"format"`
	// Ports has each port that a Service asks for: "" if it is free, and else what uses it.
	Ports map[port]string `json:"ports,omitempty"`
	// Addresses says why the node cannot hold a floating address.
	Addresses map[netip.Addr]string `json:"addresses,omitempty"`
}

func reportOf(node *corev1.Node) (r report) {
	if json.Unmarshal([]byte(node.Annotations[reportAnnotation]), &r) != nil || r.Format != reportFormat {
		return report{}
	}
	return r
}

// nodeAgent reads the Services for the speaker, and keeps the node's report.
type nodeAgent struct {
	m *machine.Machine
	config
	speaker *speaker
	// lastUsed remembers the host's ports, so that a server does not lose its port by restarting.
	lastUsed map[port]time.Time
}

var onlyLoadBalancers = metav1.ListOptions{FieldSelector: "spec.type=" + string(corev1.ServiceTypeLoadBalancer)}

func (n *nodeAgent) round(ctx context.Context, kubelet *kube.Client) (done bool, err error) {
	since, limit := onlyLoadBalancers, idleWatch
	var inUse bool
	if since.ResourceVersion, inUse, err = n.sync(ctx, kubelet); err != nil {
		return false, err
	} else if inUse {
		// The kernel has no event for a new listener.
		limit = 30 * time.Second
	}
	return false, kubelet.Services("").AwaitChange(ctx, since, limit)
}

// sync returns the version of the list of Services, and whether any of them is ours.
func (n *nodeAgent) sync(ctx context.Context, kubelet *kube.Client) (version string, inUse bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	services, version, err := kubelet.Services("").Snapshot(ctx, onlyLoadBalancers)
	if err != nil {
		return "", false, err
	}
	node, err := kubelet.Node(ctx, n.node)
	if err != nil {
		return "", false, err
	}
	var wanted []port
	floating := map[netip.Addr]string{}
	for i := range services {
		if service := &services[i]; len(n.ranges) == 0 && isOurs(service, false) {
			wanted = append(wanted, portsOf(service)...)
		} else if wrote(service, "ingress") {
			for _, ip := range addressesOf(service) {
				if n.ranges.Contains(ip) {
					floating[ip] = healthCheck(service, node)
				}
			}
		}
	}
	n.speaker.want(floating)
	r := report{Format: reportFormat, Addresses: n.speaker.problems()}
	if r.Ports, err = n.checkPorts(ctx, kubelet, wanted); err != nil {
		return "", false, err
	}
	return version, len(wanted)+len(floating)+len(r.Addresses) > 0, send(ctx, kubelet, node, r)
}

// healthCheck returns the URL at which kube-proxy says whether a Service has a ready pod on this node.
// Only a Service with externalTrafficPolicy Local has one.
func healthCheck(service *corev1.Service, node *corev1.Node) string {
	own := nodeAddresses(node)
	if service.Spec.HealthCheckNodePort == 0 || len(own) == 0 {
		return ""
	}
	return "http://" + netip.AddrPortFrom(own[0], uint16(service.Spec.HealthCheckNodePort)).String() + "/healthz"
}

func send(ctx context.Context, kubelet *kube.Client, node *corev1.Node, r report) error {
	var text *string // JSON's null deletes the annotation.
	if len(r.Ports)+len(r.Addresses) > 0 {
		data, _ := json.Marshal(r) // It has only strings.
		text = new(string(data))
	}
	if old, has := node.Annotations[reportAnnotation]; text == nil && !has || text != nil && *text == old {
		return nil
	}
	patch, _ := json.Marshal(map[string]map[string]map[string]*string{"metadata": {"annotations": {reportAnnotation: text}}})
	return kubelet.Nodes().Merge(ctx, node.Name, string(patch))
}
