package netpolicy

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Cluster is all that decides what is allowed, in any order.
type Cluster struct {
	Pods       []*Pod
	Policies   []*Policy
	Namespaces map[string]labels.Set
	// Sandboxes says to which pod this node's runtime gave an address. It knows sooner and better than the API.
	Sandboxes map[netip.Addr]types.NamespacedName
}

// Enforcement is what one node allows. A connection must be allowed by its source's Egress, if that is on this
// node, and by its destination's Ingress, if that is. A pod may always reach itself.
type Enforcement struct {
	Sides [2]Side
	// Holders has the pod at each address of this node. It is nil in a cluster with no policy.
	Holders map[netip.Addr]types.NamespacedName
	// Groups and NamedPorts hold what rules refer to, sorted.
	Groups     map[string][]netip.Addr
	NamedPorts map[string][]netip.AddrPort
}

// Side is one direction of an Enforcement.
type Side struct {
	// Guarded is whether the cluster has a policy for this direction. If not, all is allowed. If so, an address
	// that is not in Pods gets nothing, for it may be that of a new pod which a policy selects.
	Guarded bool
	// Pods has the sorted names of the policies that isolate each pod of this node. One with none is open.
	Pods map[netip.Addr][]string
	// Policies has what each of those allows.
	Policies map[string][]Rule
}

// Rule allows connections that match both parts.
type Rule struct {
	Peer  Peer
	Ports Ports
}

// Peer is the other end: one of Groups, or a block less its exceptions, which do not overlap. The zero Peer is anyone.
type Peer struct {
	Group  string
	Block  netip.Prefix
	Except []netip.Prefix
}

// Ports are the destination's: one of NamedPorts, or ranges that do not overlap. The zero Ports is any protocol.
type Ports struct {
	Protocol corev1.Protocol
	Named    string
	Ranges   []Range
}

// Range includes both ends.
type Range struct{ First, Last int }

type holding struct {
	address netip.Addr
	*Pod
}

type compiler struct {
	*Enforcement
	namespaces  map[string]labels.Set
	byNamespace map[string][]holding
	all, local  []holding
}

// Compile returns what the node must enforce. It looks only into the policies that select a pod of that node.
func Compile(node string, cluster Cluster) *Enforcement {
	c := compiler{
		Enforcement: &Enforcement{Groups: map[string][]netip.Addr{}, NamedPorts: map[string][]netip.AddrPort{}},
		namespaces:  cluster.Namespaces, byNamespace: map[string][]holding{},
	}
	if len(cluster.Policies) == 0 {
		return c.Enforcement
	}
	c.Holders = map[netip.Addr]types.NamespacedName{}
	for address, pod := range holders(node, cluster) {
		held := holding{address, pod}
		c.all = append(c.all, held)
		c.byNamespace[pod.name.Namespace] = append(c.byNamespace[pod.name.Namespace], held)
		if pod.node == node {
			c.local, c.Holders[address] = append(c.local, held), pod.name
		}
	}
	for _, direction := range []Direction{Ingress, Egress} {
		c.Sides[direction] = c.side(direction, cluster.Policies)
	}
	return c.Enforcement
}

func (c *compiler) side(direction Direction, policies []*Policy) Side {
	side := Side{Pods: map[netip.Addr][]string{}, Policies: map[string][]Rule{}}
	isolating := map[string][]*Policy{}
	for _, policy := range policies {
		if policy.isolates[direction] {
			isolating[policy.namespace] = append(isolating[policy.namespace], policy)
		}
	}
	if side.Guarded = len(isolating) > 0; !side.Guarded {
		return side
	}
	for _, pod := range c.local {
		var names []string
		for _, policy := range isolating[pod.name.Namespace] {
			if !policy.subjects.Matches(pod.labels) {
				continue
			}
			name := policy.namespace + "/" + policy.name
			names = append(names, name)
			if _, done := side.Policies[name]; !done {
				side.Policies[name] = c.rules(direction, policy)
			}
		}
		slices.Sort(names)
		side.Pods[pod.address] = names
	}
	return side
}

func (c *compiler) rules(direction Direction, policy *Policy) (rules []Rule) {
	for _, clause := range policy.clauses[direction] {
		for _, peer := range clause.peers {
			for _, port := range clause.ports {
				rule := Rule{peer.Peer, port.Ports}
				if peer.pods != nil {
					rule.Peer.Group = c.group(peer.pods)
				}
				if port.name != "" {
					rule.Ports.Named = c.namedPort(direction, portName{port.Protocol, port.name})
				}
				rules = append(rules, rule)
			}
		}
	}
	return rules
}

func (c *compiler) group(selected *selection) string {
	key := selected.key()
	if _, done := c.Groups[key]; done {
		return key
	}
	var addresses []netip.Addr
	add := func(namespace string) {
		for _, pod := range c.byNamespace[namespace] {
			if selected.pods.Matches(pod.labels) {
				addresses = append(addresses, pod.address)
			}
		}
	}
	if selected.namespaces == nil {
		add(selected.namespace)
	} else {
		// A namespace that has not been seen yet matches nothing, not even a selector that asks for a label's absence.
		for namespace, its := range c.namespaces {
			if selected.namespaces.Matches(its) {
				add(namespace)
			}
		}
	}
	c.Groups[key] = sortedOnce(addresses)
	return key
}

// namedPort looks a name up in each pod that can be the destination, since each may give it another number.
func (c *compiler) namedPort(direction Direction, name portName) string {
	key := fmt.Sprintf("%s port %s/%s", direction, name.name, name.protocol)
	if _, done := c.NamedPorts[key]; done {
		return key
	}
	destinations := c.all
	if direction == Ingress {
		destinations = c.local
	}
	var found []netip.AddrPort
	for _, pod := range destinations {
		for _, port := range pod.ports {
			if port.portName == name {
				found = append(found, netip.AddrPortFrom(pod.address, port.number))
			}
		}
	}
	c.NamedPorts[key] = sortedOnce(found)
	return key
}
