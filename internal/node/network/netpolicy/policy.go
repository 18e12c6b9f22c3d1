package netpolicy

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	netutils "k8s.io/utils/net"
)

// Direction is that of a connection, as a pod sees it.
type Direction int

// The directions, which index arrays.
const (
	Ingress Direction = iota
	Egress
)

func (d Direction) String() string { return [...]string{"ingress", "egress"}[d] }

// Policy is a parsed NetworkPolicy.
type Policy struct {
	namespace, name string
	subjects        labels.Selector
	isolates        [2]bool
	clauses         [2][]clause
}

// clause allows each of its peers on each of its ports. It has no peers, or no ports, only if it allows nothing.
type clause struct {
	peers []peer
	ports []port
}

// peer is some pods, or else a Peer that needs no look-up.
type peer struct {
	pods *selection
	Peer
}

// selection is the pods that match, of one namespace or of those that match.
type selection struct {
	namespace  string
	namespaces labels.Selector
	pods       labels.Selector
}

// port is a name, or else Ports that need no look-up.
type port struct {
	name string
	Ports
}

// NewPolicy parses a policy. What it cannot read, which an older API server may have let in, allows nothing.
func NewPolicy(from *networkingv1.NetworkPolicy) *Policy {
	spec := from.Spec
	policy := &Policy{namespace: from.Namespace, name: from.Name}
	policy.isolates[Ingress] = slices.Contains(spec.PolicyTypes, networkingv1.PolicyTypeIngress)
	policy.isolates[Egress] = slices.Contains(spec.PolicyTypes, networkingv1.PolicyTypeEgress)
	var err error
	if policy.subjects, err = metav1.LabelSelectorAsSelector(&spec.PodSelector); err != nil {
		policy.subjects = labels.Everything()
		return policy
	}
	for _, rule := range spec.Ingress {
		parsed := clause{parsePeers(from.Namespace, rule.From), parsePorts(rule.Ports)}
		policy.clauses[Ingress] = append(policy.clauses[Ingress], parsed)
	}
	for _, rule := range spec.Egress {
		parsed := clause{parsePeers(from.Namespace, rule.To), parsePorts(rule.Ports)}
		policy.clauses[Egress] = append(policy.clauses[Egress], parsed)
	}
	return policy
}

func parsePeers(namespace string, from []networkingv1.NetworkPolicyPeer) (peers []peer) {
	if len(from) == 0 {
		return []peer{{}}
	}
	for _, one := range from {
		if one.IPBlock != nil {
			if block, ok := parseBlock(one.IPBlock); ok {
				peers = append(peers, peer{Peer: block})
			}
		} else if pods, ok := parseSelection(namespace, one); ok {
			peers = append(peers, peer{pods: pods})
		}
	}
	return peers
}

func parseSelection(namespace string, from networkingv1.NetworkPolicyPeer) (*selection, bool) {
	pods, err := metav1.LabelSelectorAsSelector(cmp.Or(from.PodSelector, &metav1.LabelSelector{}))
	if err != nil {
		return nil, false
	}
	if from.NamespaceSelector == nil {
		// A peer with no field that we know is of a later API, which asks that it match nothing.
		return &selection{namespace: namespace, pods: pods}, from.PodSelector != nil
	}
	namespaces, err := metav1.LabelSelectorAsSelector(from.NamespaceSelector)
	return &selection{namespaces: namespaces, pods: pods}, err == nil
}

// key is the same for selections that say the same.
func (s *selection) key() string {
	if s.namespaces == nil {
		return "pods{" + s.pods.String() + "} in " + s.namespace
	}
	return "pods{" + s.pods.String() + "} in {" + s.namespaces.String() + "}"
}

func parseBlock(from *networkingv1.IPBlock) (Peer, bool) {
	var prefixes []netip.Prefix
	for _, text := range append([]string{from.CIDR}, from.Except...) {
		// As the API server reads it: with leading zeros, and with bits beyond the mask.
		_, network, err := netutils.ParseCIDRSloppy(text)
		if err != nil {
			return Peer{}, false
		}
		prefix, err := netip.ParsePrefix(network.String())
		if err != nil {
			return Peer{}, false
		}
		prefixes = append(prefixes, prefix)
	}
	block := Peer{Block: prefixes[0]}
	// In this order a prefix comes before those inside it.
	for _, except := range sortedOnce(prefixes[1:]) {
		if except.Overlaps(block.Block) && (block.Except == nil || !block.Except[len(block.Except)-1].Overlaps(except)) {
			block.Except = append(block.Except, except)
		}
	}
	return block, true
}

func parsePorts(from []networkingv1.NetworkPolicyPort) (ports []port) {
	if len(from) == 0 {
		return []port{{}}
	}
	numbers := map[corev1.Protocol][]Range{}
	for _, one := range from {
		protocol := corev1.ProtocolTCP
		if one.Protocol != nil {
			protocol = *one.Protocol
		}
		switch {
		case protocol != corev1.ProtocolTCP && protocol != corev1.ProtocolUDP && protocol != corev1.ProtocolSCTP:
		case one.Port == nil:
			numbers[protocol] = append(numbers[protocol], Range{0, 65535})
		case one.Port.Type == intstr.String:
			ports = append(ports, port{one.Port.StrVal, Ports{Protocol: protocol}})
		default:
			last := cmp.Or(one.EndPort, &one.Port.IntVal)
			numbers[protocol] = append(numbers[protocol], Range{int(one.Port.IntVal), int(*last)})
		}
	}
	for _, protocol := range slices.Sorted(maps.Keys(numbers)) {
		ports = append(ports, port{Ports: Ports{Protocol: protocol, Ranges: merge(numbers[protocol])}})
	}
	return ports
}

// merge joins ranges that touch, since a set of the kernel holds none that overlap.
func merge(ranges []Range) []Range {
	slices.SortFunc(ranges, func(a, b Range) int { return a.First - b.First })
	merged := ranges[:1]
	for _, next := range ranges[1:] {
		if last := &merged[len(merged)-1]; next.First <= last.Last+1 {
			last.Last = max(last.Last, next.Last)
		} else {
			merged = append(merged, next)
		}
	}
	return merged
}
