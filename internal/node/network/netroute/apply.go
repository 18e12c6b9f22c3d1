package netroute

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// protocol marks our routes, so that no other is ever deleted. `ip route show proto 104` lists them.
const protocol = 104

// Kernel is what Apply uses. Most methods are those of a *netlink.Handle.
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
	RouteList(link netlink.Link, family int) ([]netlink.Route, error)
	RouteReplace(*netlink.Route) error
	RouteDel(*netlink.Route) error
	// Remotes lists a tunnel's forwarding database. An entry that SetRemote cannot have made has no valid address.
	Remotes(link int) (map[MAC]netip.AddrPort, error)
	SetRemote(link int, mac MAC, to netip.AddrPort) error
	DeleteRemote(link int, mac MAC) error
	// Offload reports whether a device leaves the checksums of what it sends to the network card.
	Offload(device string) (bool, error)
	SetOffload(device string, on bool) error
}

// Apply reads what the kernel has, and changes only what differs. One node that fails does not stop the others.
func Apply(kernel Kernel, wanted Wanted) error {
	device, err := applyDevice(kernel, wanted)
	if err != nil {
		return fmt.Errorf("the device %s: %w", Device, err)
	}
	if device == nil {
		return applyRoutes(kernel, wanted, 0)
	}
	index := device.Attrs().Index
	return errors.Join(
		applyAddresses(kernel, device, wanted.Tunnel.Addresses), applyRemotes(kernel, index, wanted.Tunnel.Remotes),
		applyNeighbours(kernel, index, wanted.Tunnel.Neighbours), applyRoutes(kernel, wanted, index))
}

// Exists reports whether the kernel has anything that Apply made.
func Exists(kernel Kernel) bool {
	_, err := kernel.LinkByName(Device)
	routes, _ := kernel.RouteList(nil, netlink.FAMILY_ALL)
	return err == nil || slices.ContainsFunc(routes, IsOurs)
}

// IsOurs reports whether Apply made a route.
func IsOurs(route netlink.Route) bool { return route.Protocol == protocol }

// nextHop is a route's gateway and its link. With link 0, the kernel chooses.
type nextHop struct {
	Hop
	link int
}

func (w nextHop) matches(route netlink.Route) bool {
	const ipv6Metric = 1024
	return w.Via == AddressOf(route.Gw) && (w.link == 0 || w.link == route.LinkIndex) && route.Type == unix.RTN_UNICAST &&
		route.Src == nil && route.MTU == 0 && (route.Priority == 0 || route.Priority == ipv6Metric && route.Dst.IP.To4() == nil)
}

// applyRoutes leads pods' traffic through the tunnel with this index, or with 0 through none.
func applyRoutes(kernel Kernel, wanted Wanted, tunnel int) error {
	present, err := kernel.RouteList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return fmt.Errorf("listing routes: %w", err)
	}
	missing, err := serviceRoutes(kernel, wanted, present)
	for to, hop := range wanted.Routes {
		missing[to] = nextHop{hop, tunnel}
	}
	problems := []error{err}
	for _, route := range present {
		if !IsOurs(route) {
			continue
		}
		to := prefixOf(route.Dst)
		if w, ok := missing[to]; ok && w.matches(route) {
			delete(missing, to)
			continue
		}
		if err := kernel.RouteDel(&netlink.Route{Dst: route.Dst, Protocol: protocol, Scope: route.Scope, Priority: route.Priority}); err != nil {
			problems = append(problems, fmt.Errorf("deleting the route to %s: %w", to, err))
		}
	}
	for _, to := range slices.SortedFunc(maps.Keys(missing), netip.Prefix.Compare) {
		problems = append(problems, addRoute(kernel, to, missing[to]))
	}
	return errors.Join(problems...)
}

func serviceRoutes(kernel Kernel, wanted Wanted, present []netlink.Route) (map[netip.Prefix]nextHop, error) {
	hops := make(map[netip.Prefix]nextHop, len(wanted.Routes))
	for _, services := range wanted.Services {
		if slices.ContainsFunc(present, func(route netlink.Route) bool {
			return !IsOurs(route) && route.Type == unix.RTN_UNICAST && holds(prefixOf(route.Dst), services)
		}) {
			continue
		}
		link, err := Uplink(kernel, wanted.Local)
		if err != nil {
			return hops, err
		}
		hops[services] = nextHop{link: link.Index}
	}
	return hops, nil
}

func addRoute(kernel Kernel, to netip.Prefix, w nextHop) error {
	route := &netlink.Route{Dst: networkOf(to), Gw: w.Via.AsSlice(), LinkIndex: w.link, Protocol: protocol}
	if !w.Via.IsValid() {
		route.Scope = netlink.SCOPE_LINK
	} else if w.link != 0 && w.Via.Is4() {
		route.SetFlag(netlink.FLAG_ONLINK)
	}
	switch err := kernel.RouteReplace(route); {
	case err == nil:
		return nil
	case w.link == 0 && (errors.Is(err, unix.ENETUNREACH) || errors.Is(err, unix.EHOSTUNREACH)):
		return fmt.Errorf("no route to the pods of %s, since %s is on no subnet of this node; set KUBE_POD_NETWORK to vxlan",
			w.Node, w.Via)
	default:
		return fmt.Errorf("adding the route to %s: %w", to, err)
	}
}

// Uplink returns the interface that has an address.
func Uplink(kernel Kernel, local netip.Addr) (*netlink.LinkAttrs, error) {
	addresses, err := kernel.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, err
	}
	for _, address := range addresses {
		if AddressOf(address.IP) == local {
			link, err := kernel.LinkByIndex(address.LinkIndex)
			if err != nil {
				return nil, err
			}
			return link.Attrs(), nil
		}
	}
	return nil, fmt.Errorf("no interface has this Node's address %s; run `hyperkube node configure`", local)
}

// AddressOf returns an IPv4 address in its short form, and of nil the zero address.
func AddressOf(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}

func prefixOf(network *net.IPNet) netip.Prefix {
	if network == nil {
		return netip.Prefix{}
	}
	bits, _ := network.Mask.Size()
	return netip.PrefixFrom(AddressOf(network.IP), bits)
}

func networkOf(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}
