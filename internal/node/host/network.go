package host

import (
	"context"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/agent"
	"hyperpack/internal/node/network/netfilter"
	"hyperpack/internal/node/network/netroute"
)

func (kernel) HasNetwork(part machine.NetworkPart) bool {
	if part == machine.Masquerading {
		return netfilter.Exists(netfilter.NAT)
	}
	return netfilter.Exists(netfilter.Filter) || netfilter.Exists(netfilter.Ports) || netroute.Exists(netroute.Live())
}

func (kernel) RemoveNetwork(part machine.NetworkPart) error {
	if part == machine.Masquerading {
		return netfilter.Remove(netfilter.NAT)
	}
	return agent.Live(nil, nil).Withdraw()
}

func (kernel) CloseNetwork(bridge string) error { return netfilter.Close(bridge) }

func (kernel) DeleteDevice(name string) error {
	device, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	return netlink.LinkDel(device)
}

func (kernel) Routes() (all []machine.Route) {
	routes, _ := netlink.RouteList(nil, netlink.FAMILY_ALL)
	devices, _ := net.Interfaces()
	names := map[int]string{}
	for _, device := range devices {
		names[device.Index] = device.Name
	}
	for _, route := range routes {
		to, err := netip.ParsePrefix(route.Dst.String())
		if err == nil && route.Type == unix.RTN_UNICAST && !netroute.IsOurs(route) {
			via, _ := netip.AddrFromSlice(route.Gw)
			all = append(all, machine.Route{To: to, Via: via.Unmap(), Device: names[route.LinkIndex]})
		}
	}
	return all
}

func (kernel) Dial(ctx context.Context, network, address string) (local, remote netip.Addr, err error) {
	connection, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return local, remote, err
	}
	addressOf := func(end net.Addr) netip.Addr {
		parsed, _ := netip.ParseAddrPort(end.String())
		return parsed.Addr()
	}
	return addressOf(connection.LocalAddr()), addressOf(connection.RemoteAddr()), connection.Close()
}

func (kernel) Links() (map[string]machine.Link, error) { return netroute.Links() }

func (kernel) SetLink(link machine.Link) error { return netroute.SetLink(link) }
