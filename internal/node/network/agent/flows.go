package agent

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"hyperpack/internal/node/network/netroute"
)

// flowsOf matches the connections that have one of the addresses at either end, behind a Service or not.
type flowsOf []netip.Addr

func (f flowsOf) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	return slices.Contains(f, netroute.AddressOf(flow.Forward.SrcIP)) || slices.Contains(f, netroute.AddressOf(flow.Reverse.SrcIP))
}

// strayFlows matches the connections that were made while the rules were missing. Each keeps the NAT and policy
// decisions of its first packet, and one over UDP may never end.
//
// It spares those whose source was translated, which would not survive. The others go on if the rules allow them.
type strayFlows struct {
	nodeRanges, clusterRanges []netip.Prefix
	host                      []netip.Addr
	// unfiltered says that nothing blocked the pods meanwhile.
	unfiltered bool
}

func (s strayFlows) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	from, to := netroute.AddressOf(flow.Forward.SrcIP), netroute.AddressOf(flow.Reverse.SrcIP)
	if from != netroute.AddressOf(flow.Reverse.DstIP) || slices.Contains(s.host, from) || slices.Contains(s.host, to) {
		return false
	}
	if within(s.nodeRanges, from) && !within(s.clusterRanges, to) {
		return true
	}
	return s.unfiltered && to == netroute.AddressOf(flow.Forward.DstIP) && (within(s.nodeRanges, from) || within(s.nodeRanges, to))
}

func within(ranges []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(each netip.Prefix) bool { return each.Contains(address) })
}

func endFlows(ranges []netip.Prefix, which netlink.CustomConntrackFilter) (err error) {
	for _, each := range ranges {
		family := netlink.InetFamily(unix.AF_INET6)
		if each.Addr().Is4() {
			family = unix.AF_INET
		}
		_, failure := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, family, which)
		err = errors.Join(err, failure)
	}
	return err
}
