package netroute

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// protocol marks our routes, so that no other is ever deleted. `ip route show proto 104` lists them.
const protocol = 104

// Kernel is the part of a *netlink.Handle that Apply uses.
type Kernel interface {
	LinkByName(name string) (netlink.Link, error)
	LinkByIndex(index int) (netlink.Link, error)
	LinkAdd(netlink.Link) error
	LinkDel(netlink.Link) error
	LinkSetUp(netlink.Link) error
	LinkSetMTU(link netlink.Link, mtu int) error
	LinkSetHardwareAddr(netlink.Link, net.HardwareAddr) error
	AddrList(link netlink.Link, family int) ([]netlink.Addr, error)
	AddrAdd(netlink.Link, *netlink.Addr) error
	AddrDel(netlink.Link, *netlink.Addr) error
	NeighList(index, family int) ([]netlink.Neigh, error)
	NeighSet(*netlink.Neigh) error
	NeighDel(*netlink.Neigh) error
	RouteListFiltered(family int, filter *netlink.Route, mask uint64) ([]netlink.Route, error)
	RouteReplace(*netlink.Route) error
	RouteDel(*netlink.Route) error
}

// Apply reads what the kernel has, and changes only what differs. One node that fails does not stop the others.
func Apply(kernel Kernel, wanted Wanted) error {
	device, err := applyDevice(kernel, wanted.Tunnel)
	if err != nil {
		return fmt.Errorf("the device %s: %w", Device, err)
	}
	if device == nil {
		return applyRoutes(kernel, wanted.Routes, 0)
	}
	index := device.Attrs().Index
	return errors.Join(
		applyAddresses(kernel, device, wanted.Tunnel.Addresses), applyRemotes(kernel, index, wanted.Tunnel.Remotes),
		applyNeighbours(kernel, index, wanted.Tunnel.Neighbours), applyRoutes(kernel, wanted.Routes, index))
}

// applyRoutes leads the routes through the tunnel with this index, or with 0 through the link that has their next hop.
func applyRoutes(kernel Kernel, wanted map[netip.Prefix]Hop, tunnel int) error {
	present, err := kernel.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Protocol: protocol}, netlink.RT_FILTER_PROTOCOL)
	if err != nil {
		return fmt.Errorf("listing routes: %w", err)
	}
	var problems []error
	right := map[netip.Prefix]bool{}
	for _, route := range present {
		to := prefixOf(route.Dst)
		if hop, ok := wanted[to]; ok && hop.Via == addressOf(route.Gw) && (tunnel == 0 || tunnel == route.LinkIndex) {
			right[to] = true
		} else if err := kernel.RouteDel(&netlink.Route{
			Dst: route.Dst, Protocol: protocol, Scope: route.Scope, Priority: route.Priority,
		}); err != nil {
			problems = append(problems, fmt.Errorf("deleting the route to %s: %w", to, err))
		}
	}
	for to, hop := range wanted {
		if right[to] {
			continue
		}
		route := &netlink.Route{Dst: networkOf(to), Gw: hop.Via.AsSlice(), LinkIndex: tunnel, Protocol: protocol}
		if tunnel != 0 && hop.Via.Is4() {
			route.SetFlag(netlink.FLAG_ONLINK)
		}
		err := kernel.RouteReplace(route)
		if tunnel == 0 && (errors.Is(err, unix.ENETUNREACH) || errors.Is(err, unix.EHOSTUNREACH)) {
			err = fmt.Errorf("%s is on no subnet of this node; set KUBE_POD_NETWORK to vxlan", hop.Via)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("no route to the pods of %s: %w", hop.Node, err))
		}
	}
	return errors.Join(problems...)
}

func addressOf(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}

func prefixOf(network *net.IPNet) netip.Prefix {
	if network == nil {
		return netip.Prefix{}
	}
	bits, _ := network.Mask.Size()
	return netip.PrefixFrom(addressOf(network.IP), bits)
}

func networkOf(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}
