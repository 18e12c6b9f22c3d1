// Package netroute routes the traffic for each other node's pods to that node, through a VXLAN tunnel or by plain
// routes. Plan decides, and Apply makes the kernel agree.
package netroute

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/kube"
)

// Mode is how pods' traffic travels between nodes.
type Mode string

// The modes. With None, the routes are someone else's job.
const (
	None   Mode = "none"
	VXLAN  Mode = "vxlan"
	Routes Mode = "routes"
)

// The tunnel. Nodes of all releases must agree on its ID, and on what mac returns.
const (
	Device = "hyperkube-vx"
	ID     = 26731
)

// Node is the part of a Node that routing needs.
type Node struct {
	Name string
	// Addresses are its internal ones, and then its external ones.
	Addresses []netip.Addr
	PodRanges []netip.Prefix
	// AnswersProbes says that the node is up, and that its agent can answer a traffic probe.
	AnswersProbes bool
	KubeletPort   uint16
	created       int64
	// standardPort marks a node of a release whose tunnel always has the standard port.
	standardPort bool
	// agentless marks a node of a release, or with a network, that has no end of the tunnel.
	agentless bool
}

// NewNode reads a Node.
func NewNode(from *corev1.Node) *Node {
	node := &Node{Name: from.Name, created: from.CreationTimestamp.Unix(), agentless: from.Labels[builtin.Network.NodeLabel()] != "true"}
	// A node that is still joining has no release label yet.
	release := from.Labels[kube.ReleaseLabel]
	node.standardPort = release != "" && from.Labels[builtin.TunnelLabel] != release
	node.AnswersProbes = release != "" && !node.standardPort && !node.agentless && kube.NotReady(from) == nil
	node.KubeletPort = uint16(from.Status.DaemonEndpoints.KubeletEndpoint.Port)
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, one := range from.Status.Addresses {
			if address, err := netip.ParseAddr(one.Address); err == nil && one.Type == kind {
				node.Addresses = append(node.Addresses, address.Unmap().WithZone(""))
			}
		}
	}
	for _, text := range from.Spec.PodCIDRs {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			node.PodRanges = append(node.PodRanges, prefix.Masked())
		}
	}
	return node
}

// Untunnelled returns the sources that a node with no end of the tunnel sends from. For any other it is nil.
func (n *Node) Untunnelled() (sources []netip.Prefix) {
	if !n.agentless {
		return nil
	}
	for _, address := range n.Addresses {
		sources = append(sources, netip.PrefixFrom(address, address.BitLen()))
	}
	return append(sources, n.PodRanges...)
}

// AddressLike returns the node's first address of the other's family.
func (n *Node) AddressLike(other netip.Addr) (netip.Addr, error) {
	for _, address := range n.Addresses {
		if address.Is4() == other.Is4() {
			return address, nil
		}
	}
	family := "IPv6"
	if other.Is4() {
		family = "IPv4"
	}
	return netip.Addr{}, fmt.Errorf("the Node %s has no %s address; give its kubelet one with --node-ip", n.Name, family)
}

// GatewayLike returns the node's Gateway of the other address's family, or the zero address.
func (n *Node) GatewayLike(other netip.Addr) (none netip.Addr) {
	for _, podRange := range n.PodRanges {
		if podRange.Addr().Is4() == other.Is4() {
			return Gateway(podRange)
		}
	}
	return none
}

// Overhead is what the tunnel adds to a packet of a node whose first address is this.
func Overhead(address netip.Addr) int {
	if address.Is4() {
		return 50
	}
	return 70
}

// MAC is a hardware address.
type MAC = [6]byte

// mac returns the address of a node's end of the tunnel. It follows from the name, so no node has to publish it.
func mac(node string) MAC {
	sum := sha256.Sum256([]byte(node))
	sum[0] = sum[0]&^1 | 2 // Unicast, and locally administered.
	return MAC(sum[:6])
}

// Hop is the way to one pod range.
type Hop struct {
	Node string
	Via  netip.Addr
}

// Tunnel is the VXLAN device, and what it needs to reach its peers without asking anyone.
type Tunnel struct {
	MAC     MAC
	Port    uint16
	Offload bool
	// Addresses are the source of what the node itself sends to other nodes' pods, so that answers take the tunnel.
	Addresses  []netip.Addr
	Neighbours map[netip.Addr]MAC
	// Remotes are the other ends. Port 0 stands for Port.
	Remotes map[MAC]netip.AddrPort
}

// Wanted is all that a node should have. The zero Wanted is nothing.
type Wanted struct {
	Routes map[netip.Prefix]Hop
	// Tunnel is nil for plain routes.
	Tunnel *Tunnel
	// Local is the node's first address. Its interface is the uplink.
	Local netip.Addr
	// Services get a route to the uplink if no other leads there, as on a host with no default route. Where it
	// leads does not matter, but without one the host's own programs fail before kube-proxy's rules see them.
	Services []netip.Prefix
}

// Cluster is what all nodes agree on.
type Cluster struct {
	Mode                     Mode
	PodRanges, ServiceRanges []netip.Prefix
	// Port and Offload are the tunnel's UDP port, and whether it leaves checksums to the network card.
	Port    uint16
	Offload bool
}

// Plan returns what self needs to reach the pods of the other nodes. The error names those that it leaves out.
// Self must have an address.
func Plan(cluster Cluster, self *Node, nodes []*Node) (Wanted, error) {
	if cluster.Mode == None {
		return Wanted{}, nil
	}
	wanted := Wanted{Routes: map[netip.Prefix]Hop{}, Local: self.Addresses[0], Services: cluster.ServiceRanges}
	if cluster.Mode == VXLAN {
		wanted.Tunnel = &Tunnel{
			MAC: mac(self.Name), Port: cluster.Port, Offload: cluster.Offload, Neighbours: map[netip.Addr]MAC{}, Remotes: map[MAC]netip.AddrPort{},
		}
		for _, podRange := range self.PodRanges {
			wanted.Tunnel.Addresses = append(wanted.Tunnel.Addresses, Gateway(podRange))
		}
	}
	// Of two nodes that claim one range, the older keeps it.
	nodes = slices.SortedFunc(slices.Values(nodes), func(a, b *Node) int {
		return cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(a.Name, b.Name))
	})
	var problems []error
	for _, node := range nodes {
		// One with no address is still registering. The way to one with no agent is left to the operator.
		if node.Name == self.Name || len(node.Addresses) == 0 || node.agentless && cluster.Mode == VXLAN {
			continue
		}
		for _, podRange := range node.PodRanges {
			err := wanted.checkRange(cluster.PodRanges, self, node, podRange)
			if err == nil {
				err = wanted.add(self, node, podRange)
			}
			problems = append(problems, err)
		}
	}
	return wanted, errors.Join(problems...)
}

// checkRange keeps a Node from attracting traffic that is not for its pods.
func (w Wanted) checkRange(clusterRanges []netip.Prefix, self, node *Node, podRange netip.Prefix) error {
	if !slices.ContainsFunc(clusterRanges, func(outer netip.Prefix) bool { return holds(outer, podRange) }) {
		return fmt.Errorf("the Node %s has the pod range %s, which is outside the cluster's %v; delete it, and join it again",
			node.Name, podRange, clusterRanges)
	}
	rival := w.Routes[podRange].Node
	if slices.ContainsFunc(self.PodRanges, podRange.Overlaps) {
		rival = self.Name
	}
	if rival != "" {
		return fmt.Errorf("the Nodes %s and %s both claim %s; delete one, and join it again", rival, node.Name, podRange)
	}
	return nil
}

func (w Wanted) add(self, node *Node, podRange netip.Prefix) error {
	family := podRange.Addr()
	if w.Tunnel != nil {
		family = w.Local
	}
	address, err := node.AddressLike(family)
	// A Node with one of our addresses is this machine under an earlier name.
	if err != nil || slices.Contains(self.Addresses, address) {
		return err
	}
	if w.Tunnel == nil {
		w.Routes[podRange] = Hop{node.Name, address}
		return nil
	}
	end, via := mac(node.Name), Gateway(podRange)
	if via.Is6() {
		// A link-local next hop is on the link whatever other routes there are.
		linkLocal := [16]byte{0xfe, 0x80}
		copy(linkLocal[10:], end[:])
		via = netip.AddrFrom16(linkLocal)
	}
	var port uint16
	if node.standardPort && w.Tunnel.Port != builtin.StandardTunnelPort {
		port = builtin.StandardTunnelPort
	}
	w.Routes[podRange], w.Tunnel.Neighbours[via], w.Tunnel.Remotes[end] = Hop{node.Name, via}, end, netip.AddrPortFrom(address, port)
	return nil
}

func holds(outer, inner netip.Prefix) bool {
	return outer.Bits() <= inner.Bits() && outer.Overlaps(inner)
}

// Gateway is the node's own address in its pod range, which the bridge has too.
func Gateway(podRange netip.Prefix) netip.Addr { return podRange.Addr().Next() }
