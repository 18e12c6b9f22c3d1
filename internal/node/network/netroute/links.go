package netroute

import (
	"crypto/rand"
	"errors"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"hyperpack/internal/node/machine"
)

// Links implements that method of machine.PodNetwork.
func Links() (map[string]machine.Link, error) {
	all, err := whole(netlink.LinkList)
	if err != nil {
		return nil, err
	}
	links, names := map[string]machine.Link{}, map[int]string{}
	for _, each := range all {
		names[each.Attrs().Index] = each.Attrs().Name
	}
	addresses, addressErr := whole(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_ALL) })
	routes, routeErr := whole(func() ([]netlink.Route, error) { return netlink.RouteList(nil, netlink.FAMILY_ALL) })
	for _, each := range all {
		has := each.Attrs()
		links[has.Name] = machine.Link{Name: has.Name, Master: names[has.MasterIndex], Up: has.Flags&net.FlagUp != 0, MTU: has.MTU}
	}
	for _, address := range addresses {
		if link, known := links[names[address.LinkIndex]]; known && !address.IP.IsLinkLocalUnicast() {
			link.Addresses = append(link.Addresses, prefixOf(address.IPNet))
			links[link.Name] = link
		}
	}
	for _, route := range routes {
		if link, known := links[names[route.LinkIndex]]; known && route.Gw == nil {
			link.Routes = append(link.Routes, prefixOf(route.Dst))
			links[link.Name] = link
		}
	}
	return links, errors.Join(addressErr, routeErr)
}

// whole asks again for a list that changed while the kernel sent it, as when a pod starts. Such a list may have gaps.
func whole[T any](list func() ([]T, error)) (items []T, err error) {
	for range 10 {
		if items, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items, err
}

// SetLink implements that method of machine.PodNetwork.
func SetLink(wanted machine.Link) error {
	link, err := netlink.LinkByName(wanted.Name)
	if errors.As(err, &netlink.LinkNotFoundError{}) {
		if len(wanted.Addresses) == 0 {
			return nil // Its pod has just ended.
		}
		link, err = addBridge(wanted.Name)
	}
	if err == nil && wanted.MTU != 0 {
		err = netlink.LinkSetMTU(link, wanted.MTU)
	}
	if err == nil {
		err = netlink.LinkSetUp(link)
	}
	if err != nil || len(wanted.Addresses) == 0 {
		return err
	}
	present, err := whole(func() ([]netlink.Addr, error) { return netlink.AddrList(link, netlink.FAMILY_ALL) })
	for _, one := range present {
		if !one.IP.IsLinkLocalUnicast() && !slices.Contains(wanted.Addresses, prefixOf(one.IPNet)) {
			// Deleting a subnet's first address may have taken this one along.
			if failure := netlink.AddrDel(link, &one); !errors.Is(failure, unix.EADDRNOTAVAIL) {
				err = errors.Join(err, failure)
			}
		}
	}
	for _, address := range wanted.Addresses {
		err = errors.Join(err, setAddress(link, address))
	}
	return err
}

func addBridge(name string) (netlink.Link, error) {
	attributes := netlink.NewLinkAttrs()
	// Without an address of its own, a bridge takes that of a port, and loses it with that pod.
	address := mac(rand.Text())
	attributes.Name, attributes.HardwareAddr = name, address[:]
	if err := netlink.LinkAdd(&netlink.Bridge{LinkAttrs: attributes}); err != nil && !errors.Is(err, unix.EEXIST) {
		return nil, err
	}
	return netlink.LinkByName(name)
}

// setAddress also writes the route that the kernel adds for a new address.
func setAddress(link netlink.Link, address netip.Prefix) error {
	one := &netlink.Addr{IPNet: networkOf(address)}
	route := &netlink.Route{Dst: networkOf(address.Masked()), LinkIndex: link.Attrs().Index, Protocol: unix.RTPROT_KERNEL}
	if address.Addr().Is4() {
		route.Scope, route.Src = netlink.SCOPE_LINK, one.IP
	} else {
		one.Flags, route.Priority = unix.IFA_F_NODAD, 256
	}
	if err := netlink.AddrReplace(link, one); err != nil {
		return err
	}
	return netlink.RouteReplace(route)
}
