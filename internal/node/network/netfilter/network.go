package netfilter

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"sigs.k8s.io/knftables"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/network/netroute"
)

// othersMarks are those of kube-proxy and of the portmap plugin, which masquerade what they mark, and must see it:
// kube-proxy clears its mark then, or the tunnel's outer packet would inherit it.
const othersMarks = "0x6000"

func (t *Table) addMasquerade(network Network) {
	// The first chain to translate a connection's source is the only one.
	c := t.addChain("masquerading", "", &hook{knftables.NATType, knftables.PostroutingHook, knftables.SNATPriority + "-10"})
	c.add("oifname", strconv.Quote(network.Bridge), "return")
	c.add("meta mark &", othersMarks, "!= 0 return")
	for _, own := range network.NodeRanges {
		ip := familyOf(own.Addr()).header
		for _, cluster := range network.ClusterRanges {
			if cluster.Addr().Is4() == own.Addr().Is4() {
				// This changes nothing, and so pre-empts the rule of a pod that was started with the bridge's ipMasq.
				c.add(ip, "saddr", own.String(), ip, "daddr", cluster.String(), "snat", ip, "to", ip, "saddr")
			}
		}
		c.add(ip, "saddr", own.String(), "masquerade fully-random")
	}
}

// addTunnelGuard lets only nodes send into the tunnel. Whoever else could would choose the source that policies see.
func (t *Table) addTunnelGuard(network Network) {
	// The ID leaves other users of the port alone.
	at := func(ports ...uint16) string {
		number := func(port uint16) string { return fmt.Sprint(port) }
		return fmt.Sprintf("udp dport %s @th,96,24 %d", list(slices.Compact(ports), number), netroute.ID)
	}
	ours := at(network.TunnelPort, builtin.StandardTunnelPort)
	if network.TunnelPort != builtin.StandardTunnelPort {
		// A node of an earlier release sends there. This comes after the host's firewall, which so sees the port as it was sent.
		c := t.addChain("tunnel-standard-port", "", &hook{knftables.FilterType, knftables.InputHook, knftables.FilterPriority + "+20"})
		c.add(at(builtin.StandardTunnelPort), "udp dport set", fmt.Sprint(network.TunnelPort))
	}
	fromPod := "iifname " + strconv.Quote(network.Bridge)
	in := t.addChain("tunnel-input", "", &hook{knftables.FilterType, knftables.InputHook, knftables.FilterPriority})
	in.add(ours, fromPod, "drop")
	for _, f := range families {
		in.add(ours, f.header, "saddr !=", t.addressSet(f, "nodes", "", network.TunnelPeers), "drop")
	}
	// Masqueraded, a pod's packet would come from a node.
	out := t.addChain("tunnel-forward", "", &hook{knftables.FilterType, knftables.ForwardHook, knftables.FilterPriority})
	for _, cluster := range network.ClusterRanges {
		out.add(ours, fromPod, familyOf(cluster.Addr()).header, "daddr !=", cluster.String(), "drop")
	}
}

// addNeighbourGuard keeps out a machine that routes pods' addresses to this node. With a tunnel, no node does.
func (t *Table) addNeighbourGuard(network Network) {
	c := t.addChain("neighbours", "", &hook{knftables.FilterType, knftables.ForwardHook, knftables.FilterPriority + "-3"})
	c.add("iifname", podDevices(network), "accept")
	c.add("oifname !=", podDevices(network), "accept")
	for _, f := range families {
		routed := slices.DeleteFunc(slices.Clone(network.Routed), func(p netip.Prefix) bool { return familyOf(p.Addr()) != f })
		if slices.SortFunc(routed, netip.Prefix.Compare); len(routed) > 0 {
			c.add(f.header, "saddr", list(slices.Compact(routed), netip.Prefix.String), "accept")
		}
	}
	// Through a NodePort, it would pass for that pod.
	for _, cluster := range network.ClusterRanges {
		c.add(familyOf(cluster.Addr()).header, "saddr", cluster.String(), "drop")
	}
	c.add("ct state established,related accept")
	// That is a Service or a hostPort.
	c.add("ct status dnat accept")
	c.add("drop")
}
