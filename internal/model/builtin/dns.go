package builtin

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hyperpack/internal/model/component"
)

const (
	// DNSName is that of the DNS DaemonSet and of its ConfigMap.
	DNSName = "hyperkube-dns"
	// KubeadmDNS is that of kubeadm's Deployment, and of its ConfigMap.
	KubeadmDNS = "coredns"
	// UpstreamFile tells a node's DNS server where to forward other names.
	UpstreamFile = upstreamDir + "/upstream.conf"
	upstreamDir  = component.ConfigDir + "/dns"
	emptyKey     = "empty"
)

// The operator's ConfigMap adds to the main block with keys *.override, and other blocks with *.server.
const corefile = `# Made by hyperkube. Put additions in the ConfigMap coredns-custom.
.:53 {
    import /etc/coredns/custom/*.override
    kubernetes %[1]s in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
        ttl 30
    }
    import /etc/coredns/node/*.conf
    cache 30 {
        disable success %[1]s
        disable denial %[1]s
    }
    loadbalance
    errors
    health :8080 {
        lameduck 5s
    }
    ready :8181
    prometheus :9153
    reload 10s
}
import /etc/coredns/custom/*.server
`

// Upstream returns the text of UpstreamFile. With no resolver that a pod can reach it has no `forward`,
// which would keep CoreDNS from starting.
func (s Settings) Upstream(resolvers []netip.Addr) string {
	resolvers = slices.DeleteFunc(slices.Clone(resolvers), func(ip netip.Addr) bool {
		// A cloud's resolver may be link-local. The cluster's own would ask itself for ever.
		reachable := ip.IsGlobalUnicast() || ip.Is4() && ip.IsLinkLocalUnicast()
		return !reachable || ip == s.DNSAddress() || slices.Contains(s.DNSServers, ip)
	})
	if len(resolvers) == 0 {
		return "# This node has no resolver that a pod can reach, so only the cluster's names resolve.\n"
	}
	var addresses []string
	for _, ip := range resolvers {
		addresses = append(addresses, netip.AddrPortFrom(ip, 53).String())
	}
	return "forward . " + strings.Join(addresses, " ") + " {\n    max_concurrent 1000\n}\n"
}

// dns runs on every node, so that the loss of any leaves the others their names.
func dns(s Settings) []Object {
	w := newWorkload(DNS, system, DNSName, "32Mi", "coredns", "-conf", "/etc/coredns/main/Corefile")
	// Policies and dashboards everywhere know the cluster's DNS by this label, and by port 53.
	w.Labels["k8s-app"] = "kube-dns"
	w.Spec.SecurityContext.Sysctls = []corev1.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: "53"}}
	w.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}}
	w.Spec.DNSPolicy = corev1.DNSDefault
	main := DNSName
	if c := w.container(); s.DNSImage != "" {
		// CoreDNS's own image marks its program with this capability, and cannot start it without.
		c.SecurityContext.Capabilities.Add = []corev1.Capability{"NET_BIND_SERVICE"}
		c.Image, c.ImagePullPolicy, c.Command, c.Args = s.DNSImage, corev1.PullIfNotPresent, nil, c.Command[2:]
		if s.KeepsCorefile {
			main = KubeadmDNS
		}
	}
	w.mount("main", "/etc/coredns/main", corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
		LocalObjectReference: corev1.LocalObjectReference{Name: main}, Optional: new(false),
	}})
	w.mount("custom", "/etc/coredns/custom", customFiles())
	w.mount("node", "/etc/coredns/node", corev1.VolumeSource{
		HostPath: &corev1.HostPathVolumeSource{Path: upstreamDir, Type: new(corev1.HostPathDirectoryOrCreate)},
	})
	w.probe(corev1.URISchemeHTTP, 8080, "/health", 8181, "/ready")
	// After a boot, the kubelet delays a first probe by up to its period, and no name resolves until then.
	w.container().ReadinessProbe.PeriodSeconds = 2
	w.container().ReadinessProbe.FailureThreshold = 10

	service := &corev1.Service{ObjectMeta: named(system, "kube-dns")}
	service.Labels = map[string]string{"k8s-app": "kube-dns", "kubernetes.io/cluster-service": "true", "kubernetes.io/name": "CoreDNS"}
	service.Spec.Selector = map[string]string{"k8s-app": "kube-dns"}
	for _, port := range []corev1.ContainerPort{
		{Name: "dns", ContainerPort: 53, Protocol: corev1.ProtocolUDP},
		{Name: "dns-tcp", ContainerPort: 53, Protocol: corev1.ProtocolTCP},
		{Name: "metrics", ContainerPort: 9153, Protocol: corev1.ProtocolTCP},
	} {
		w.container().Ports = append(w.container().Ports, port)
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{
			Name: port.Name, Protocol: port.Protocol, Port: port.ContainerPort, TargetPort: intstr.FromInt32(port.ContainerPort),
		})
	}
	// A node that has died keeps its place in the Service for a minute, and would swallow its share of queries.
	service.Spec.TrafficDistribution = new(corev1.ServiceTrafficDistributionPreferSameNode)
	service.Spec.ClusterIP = s.DNSAddress().String()
	return append(identity(system, DNSName,
		rule("list watch", "", "namespaces services"), rule("list watch", "discovery.k8s.io", "endpointslices")),
		configMap(system, DNSName, map[string]string{"Corefile": fmt.Sprintf(corefile, s.Domain), emptyKey: ""}),
		object("v1", "Service", service), w.onEachNode())
}

// customFiles holds the operator's files, and an empty one of each kind: at every reload, CoreDNS logs a
// warning for each import that matches no file.
func customFiles() corev1.VolumeSource {
	from := func(name string, items ...corev1.KeyToPath) corev1.VolumeProjection {
		return corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: name}, Items: items, Optional: new(true),
		}}
	}
	return corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
		from(DNSName, corev1.KeyToPath{Key: emptyKey, Path: "hyperkube-empty.override"}, corev1.KeyToPath{Key: emptyKey, Path: "hyperkube-empty.server"}),
		from("coredns-custom"),
	}}}
}

// dnsImage returns the first of these images that is named coredns, or "".
func dnsImage(images []string) string {
	for _, image := range images {
		if repository, name := path.Split(image); repository != "" && strings.HasPrefix(name, "coredns:") && !strings.Contains(name, "@") {
			return image
		}
	}
	return ""
}

// DNSAddress returns that of the Service kube-dns: the first DNS server in a Service range. Where pods
// ask another, such as a cache on each node, it is the range's tenth address.
func (s Settings) DNSAddress() netip.Addr {
	for _, ip := range s.DNSServers {
		for _, services := range s.ServiceRanges {
			if services.Contains(ip) {
				return ip
			}
		}
	}
	return TenthAddress(s.ServiceRanges[0])
}

// TenthAddress is where a cluster's DNS is by custom.
func TenthAddress(services netip.Prefix) netip.Addr {
	ip := services.Addr()
	for range 10 {
		ip = ip.Next()
	}
	return ip
}
