package builtin

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"hyperpack/internal/model/envvalue"
)

const (
	// AgentName is that of the DaemonSet that serves both Network and Policy.
	AgentName = "hyperkube-network"
	// AgentAddress is where each node's agent says how it is.
	AgentAddress = agentHost + ":10244"
	// AgentPort is that port. At the node's address in its pod range, it answers other nodes' traffic probes.
	AgentPort = 10244
	// StandardTunnelPort is VXLAN's own. Every agent accepts it, whatever KUBE_TUNNEL_PORT says.
	StandardTunnelPort = 4789
	// TunnelLabel holds the release of a Node whose agent follows KUBE_TUNNEL_PORT and answers probes.
	// After a rollback to a release that does neither, it differs from the Node's release label.
	TunnelLabel = "hyperkube/tunnel"

	agentHost = "127.0.0.1"
)

// The pod network's cluster-wide keys.
var (
	PodNetworkKey = NewKey("KUBE_POD_NETWORK", VXLAN, func(text string) (PodNetwork, error) { return envvalue.OneOf(text, VXLAN, Routes) })
	TunnelPort    = NewKey("KUBE_TUNNEL_PORT", StandardTunnelPort, envvalue.Port)
	// TunnelOffload is off by default: with it, some network cards pass ping through the tunnel and lose TCP.
	TunnelOffload = NewKey("KUBE_TUNNEL_OFFLOAD", false, envvalue.Bool)
)

// AgentReady returns the URL that answers 200 once this node's agent has programmed Network, or Policy. Any other
// answer's body says why it has not.
func AgentReady(name Name) string { return fmt.Sprintf("http://%s/ready/%s", AgentAddress, name) }

func joinRanges(ranges []netip.Prefix) string {
	var words []string
	for _, each := range ranges {
		words = append(words, each.String())
	}
	return strings.Join(words, ",")
}

func network(s Settings) []Object {
	mode, reads := PodNetwork("none"), []rbacv1.PolicyRule{rule("list watch", "", "nodes")}
	if s.Has(Network) {
		mode = s.PodNetwork
	}
	if s.Has(Policy) {
		reads = append(reads, rule("list watch", "", "pods namespaces"), rule("list watch", "networking.k8s.io", "networkpolicies"))
	}
	w := newWorkload(Network, system, AgentName, "24Mi", "node", "agent", "--node=$(NODE)", "--daemonset="+AgentName,
		"--pod-ranges="+joinRanges(s.PodRanges), "--service-ranges="+joinRanges(s.ServiceRanges),
		"--network="+string(mode), fmt.Sprint("--policy=", s.Has(Policy)))
	if port := TunnelPort.In(s); port != StandardTunnelPort {
		w.container().Command = append(w.container().Command, fmt.Sprint("--tunnel-port=", port))
	}
	if TunnelOffload.In(s) {
		w.container().Command = append(w.container().Command, "--tunnel-offload=true")
	}
	w.onHost(s)
	w.container().Env = append(w.container().Env, corev1.EnvVar{
		Name: "NODE", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"}},
	})
	w.Spec.PriorityClassName, w.Spec.Tolerations = "system-node-critical", []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	// Only root keeps a capability in a container, and may read the runtime's CNI files.
	user := w.Spec.SecurityContext
	user.RunAsUser, user.RunAsGroup, user.RunAsNonRoot = new(int64(0)), new(int64(0)), nil
	w.container().SecurityContext.Capabilities.Add = []corev1.Capability{"NET_ADMIN"}
	// SELinux would keep an ordinary container from those files.
	user.SELinuxOptions = &corev1.SELinuxOptions{Type: "spc_t"}
	for _, folder := range [][2]string{{"cni-config", "/etc/cni/net.d"}, {"cni-state", "/var/lib/cni"}} {
		source := &corev1.HostPathVolumeSource{Path: folder[1], Type: new(corev1.HostPathDirectoryOrCreate)}
		w.mount(folder[0], folder[1], corev1.VolumeSource{HostPath: source})
	}
	w.probe(corev1.URISchemeHTTP, AgentPort, "/live", AgentPort, "/ready")

	// All are replaced at once: nodes of different modes do not reach each other, and a restart stops no traffic.
	set := &appsv1.DaemonSet{ObjectMeta: named(system, AgentName), Spec: appsv1.DaemonSetSpec{
		Selector: w.selector(), Template: w.PodTemplateSpec,
		UpdateStrategy: appsv1.DaemonSetUpdateStrategy{
			RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.FromString("100%"))},
		},
	}}
	own := []rbacv1.PolicyRule{rule("list watch", "apps", "daemonsets", AgentName)}
	return slices.Concat(identity(system, AgentName, reads...), grant(system, AgentName, own, account(system, AgentName)),
		[]Object{object("apps/v1", "DaemonSet", set)})
}
