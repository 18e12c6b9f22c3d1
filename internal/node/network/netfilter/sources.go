package netfilter

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"sigs.k8s.io/knftables"
)

// Port is the bridge's end of a pod's veth, with what the pod may send from.
type Port struct {
	// Name goes into rules as it is.
	Name      string
	MAC       net.HardwareAddr
	Addresses []netip.Addr
}

const portsChain = "ports"

// addPorts lets each known port send only as its own pod. Only the bridge's family sees which port a frame came by.
//
// It says nothing of other ports, so what a rollback leaves of it harms no later pod. They meet addSources.
func (t *Table) addPorts(network Network) {
	ports := &set{keyLike: "iifname", verdicts: true, elements: map[string]string{}}
	t.sets[portsChain] = ports
	// That is before the bridge learns the frame's source, and before br_netfilter.
	t.addChain(portsChain, "", &hook{knftables.FilterType, knftables.PreroutingHook, knftables.FilterPriority}).
		add("iifname vmap @" + portsChain)
	for _, port := range network.Ports {
		name := "port-" + port.Name
		ports.elements[strconv.Quote(port.Name)] = "goto " + name
		c := t.addChain(name, "", nil)
		c.add("ether saddr !=", port.MAC.String(), "drop")
		// A frame with a VLAN's tag would pass br_netfilter, and so the policies.
		c.add("ether type != { ip, ip6, arp } drop")
		for _, address := range port.Addresses {
			if address.Is4() {
				c.add("ip saddr", address.String(), fromOwnPort.set(), "accept")
				c.add("arp saddr ip", address.String(), "accept")
				continue
			}
			c.add("icmpv6 type { nd-router-advert, nd-redirect } drop")
			// The advertised address is read by its offset, since an older nft cannot list it by name.
			c.add("icmpv6 type nd-neighbor-advert @th,64,16 != 0xfe80 @th,64,128 !=", fmt.Sprintf("%#x", address.AsSlice()), "drop")
			c.add("ip6 saddr {", address.String(), ", ::, fe80::/10 }", fromOwnPort.set(), "accept")
		}
		c.add("drop")
	}
}

// addSources is for a port that is too new to be known. It may use an address of the node's range that is nobody's.
func (t *Table) addSources(network Network) {
	var taken []netip.Addr
	for _, port := range network.Ports {
		taken = append(taken, port.Addresses...)
	}
	for _, own := range network.NodeRanges {
		taken = append(taken, own.Addr().Next())
	}
	// Before connection tracking, which a forged packet could otherwise disturb.
	c := t.addChain("sources", "", &hook{knftables.FilterType, knftables.PreroutingHook, knftables.RawPriority})
	c.add("iifname !=", strconv.Quote(network.Bridge), "accept")
	c.add(fromOwnPort.isSet(), fromOwnPort.clear(), "accept")
	for _, own := range network.NodeRanges {
		f := familyOf(own.Addr())
		c.add(f.header, "saddr", own.String(), f.header, "saddr !=", t.addressSet(f, "taken", "", taken), "accept")
	}
	c.add("ip6 saddr { ::, fe80::/10 } accept")
	c.add("drop")
}
