// Package fakenetlink keeps links, addresses, neighbours and routes in memory. It shows what our code asks for;
// only the end-to-end tests show that a kernel agrees.
package fakenetlink

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Kernel is a netroute.Kernel.
type Kernel struct {
	mutex      sync.Mutex
	changes    int
	links      []netlink.Link
	addresses  []netlink.Addr
	neighbours []netlink.Neigh
	routes     []netlink.Route
	// remotes and noOffload are those of the one tunnel.
	remotes   map[[6]byte]netip.AddrPort
	noOffload bool
}

// New returns a machine whose eth0 has an MTU of 1500 and these addresses, each with its subnet's length.
func New(addresses ...string) *Kernel {
	k := &Kernel{links: []netlink.Link{&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Index: 1, Name: "eth0", MTU: 1500, Flags: net.FlagUp}}}}
	for _, text := range addresses {
		address, _ := netlink.ParseAddr(text)
		_ = k.AddrAdd(k.links[0], address)
	}
	return k
}

func (k *Kernel) change(do func()) error {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.changes++
	do()
	return nil
}

func matching[T any](k *Kernel, all *[]T, keep func(T) bool) []T {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(*all), func(one T) bool { return !keep(one) })
}

// Changes counts the calls that were not only questions.
func (k *Kernel) Changes() int {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	return k.changes
}

// String has a line for everything but eth0 and its addresses, sorted.
func (k *Kernel) String() string {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	var lines []string
	names := map[int]string{0: "any"}
	for _, link := range k.links {
		names[link.Attrs().Index] = link.Attrs().Name
		if vxlan, ok := link.(*netlink.Vxlan); ok {
			lines = append(lines, fmt.Sprint("link ", vxlan.HardwareAddr, " from ", vxlan.SrcAddr, " mtu ", vxlan.MTU, " ", vxlan.Flags))
		}
	}
	for _, address := range k.addresses {
		if address.LinkIndex != 1 {
			lines = append(lines, fmt.Sprint("address ", address.IPNet))
		}
	}
	for _, one := range k.neighbours {
		lines = append(lines, fmt.Sprint("neighbour ", one.IP, " ", one.HardwareAddr))
	}
	for mac, to := range k.remotes {
		lines = append(lines, fmt.Sprint("remote ", strings.TrimSuffix(to.String(), ":0"), " ", net.HardwareAddr(mac[:])))
	}
	for _, route := range k.routes {
		lines = append(lines, fmt.Sprint("route ", route.Dst, " via ", route.Gw, " on ", names[route.LinkIndex]))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func (k *Kernel) link(is func(*netlink.LinkAttrs) bool) (netlink.Link, error) {
	if found := matching(k, &k.links, func(link netlink.Link) bool { return is(link.Attrs()) }); len(found) > 0 {
		return found[0], nil
	}
	return nil, netlink.LinkNotFoundError{}
}

// LinkByName is as netlink's, and so are the methods below.
func (k *Kernel) LinkByName(name string) (netlink.Link, error) {
	return k.link(func(link *netlink.LinkAttrs) bool { return link.Name == name })
}

// LinkByIndex finds a link.
func (k *Kernel) LinkByIndex(index int) (netlink.Link, error) {
	return k.link(func(link *netlink.LinkAttrs) bool { return link.Index == index })
}

// LinkAdd gives the link an index that none has had.
func (k *Kernel) LinkAdd(link netlink.Link) error {
	return k.change(func() { link.Attrs().Index, k.links = k.changes+1, append(k.links, link) })
}

// LinkDel takes all that is on the link along.
func (k *Kernel) LinkDel(link netlink.Link) error {
	return k.change(func() {
		index := link.Attrs().Index
		k.remotes, k.noOffload = nil, false
		k.links = slices.DeleteFunc(k.links, func(one netlink.Link) bool { return one.Attrs().Index == index })
		k.addresses = slices.DeleteFunc(k.addresses, func(one netlink.Addr) bool { return one.LinkIndex == index })
		k.neighbours = slices.DeleteFunc(k.neighbours, func(one netlink.Neigh) bool { return one.LinkIndex == index })
		k.routes = slices.DeleteFunc(k.routes, func(one netlink.Route) bool { return one.LinkIndex == index })
	})
}

// LinkSetUp sets a flag.
func (k *Kernel) LinkSetUp(link netlink.Link) error {
	return k.change(func() { link.Attrs().Flags |= net.FlagUp })
}

// LinkSetMTU sets it.
func (k *Kernel) LinkSetMTU(link netlink.Link, mtu int) error {
	return k.change(func() { link.Attrs().MTU = mtu })
}

// LinkSetHardwareAddr sets it.
func (k *Kernel) LinkSetHardwareAddr(link netlink.Link, mac net.HardwareAddr) error {
	return k.change(func() { link.Attrs().HardwareAddr = mac })
}

// AddrList lists those of a link, or with nil of all.
func (k *Kernel) AddrList(link netlink.Link, _ int) ([]netlink.Addr, error) {
	return matching(k, &k.addresses, func(one netlink.Addr) bool { return link == nil || one.LinkIndex == link.Attrs().Index }), nil
}

// AddrAdd adds one.
func (k *Kernel) AddrAdd(link netlink.Link, address *netlink.Addr) error {
	return k.change(func() {
		k.addresses = append(k.addresses, netlink.Addr{IPNet: address.IPNet, LinkIndex: link.Attrs().Index})
	})
}

// AddrDel deletes one.
func (k *Kernel) AddrDel(_ netlink.Link, address *netlink.Addr) error {
	return k.change(func() { k.addresses = slices.DeleteFunc(k.addresses, address.Equal) })
}

// NeighList lists those of a link.
func (k *Kernel) NeighList(index, _ int) ([]netlink.Neigh, error) {
	return matching(k, &k.neighbours, func(one netlink.Neigh) bool { return one.LinkIndex == index }), nil
}

// NeighSet adds one.
func (k *Kernel) NeighSet(neighbour *netlink.Neigh) error {
	return k.change(func() { k.neighbours = append(k.neighbours, *neighbour) })
}

// NeighDel deletes one.
func (k *Kernel) NeighDel(neighbour *netlink.Neigh) error {
	return k.change(func() {
		k.neighbours = slices.DeleteFunc(k.neighbours, func(one netlink.Neigh) bool { return one.String() == neighbour.String() })
	})
}

// RouteList lists all.
func (k *Kernel) RouteList(netlink.Link, int) ([]netlink.Route, error) {
	return matching(k, &k.routes, func(netlink.Route) bool { return true }), nil
}

// RouteReplace refuses a next hop that is on no subnet, unless the route names its link.
func (k *Kernel) RouteReplace(route *netlink.Route) error {
	if route.LinkIndex == 0 && len(matching(k, &k.addresses, func(one netlink.Addr) bool { return one.Contains(route.Gw) })) == 0 {
		return unix.ENETUNREACH
	}
	_ = k.RouteDel(route)
	route.Type = unix.RTN_UNICAST
	return k.change(func() { k.routes = append(k.routes, *route) })
}

// RouteDel deletes the one to a destination.
func (k *Kernel) RouteDel(route *netlink.Route) error {
	return k.change(func() {
		k.routes = slices.DeleteFunc(k.routes, func(one netlink.Route) bool { return one.Dst.String() == route.Dst.String() })
	})
}

// Remotes lists the forwarding database.
func (k *Kernel) Remotes(int) (map[[6]byte]netip.AddrPort, error) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	return maps.Clone(k.remotes), nil
}

// SetRemote adds or replaces an entry.
func (k *Kernel) SetRemote(_ int, mac [6]byte, to netip.AddrPort) error {
	return k.change(func() {
		if k.remotes == nil {
			k.remotes = map[[6]byte]netip.AddrPort{}
		}
		k.remotes[mac] = to
	})
}

// DeleteRemote deletes one.
func (k *Kernel) DeleteRemote(_ int, mac [6]byte) error {
	return k.change(func() { delete(k.remotes, mac) })
}

// Offload is on for a new device.
func (k *Kernel) Offload(string) (bool, error) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	return !k.noOffload, nil
}

// SetOffload sets it.
func (k *Kernel) SetOffload(_ string, on bool) error { return k.change(func() { k.noOffload = !on }) }
