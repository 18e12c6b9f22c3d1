package host

import (
	"github.com/vishvananda/netlink"

	"hyperpack/internal/node/agent"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/netfilter"
	"hyperpack/internal/node/netroute"
)

func (kernel) HasNetwork(part machine.NetworkPart) bool {
	if part == machine.Masquerading {
		return netfilter.Exists(netfilter.NAT)
	}
	return netfilter.Exists(netfilter.Filter) || netroute.Exists(&netlink.Handle{})
}

func (kernel) RemoveNetwork(part machine.NetworkPart) error {
	if part == machine.Masquerading {
		return netfilter.Remove(netfilter.NAT)
	}
	return agent.Live(nil, nil).Withdraw()
}

func (kernel) DeleteDevice(name string) error {
	device, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	return netlink.LinkDel(device)
}
