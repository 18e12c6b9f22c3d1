package render

import (
	"net/netip"
	"slices"
)

// The ranges that a new cluster takes when it is given none, the most usual first. The last of each is
// from the block for benchmarks, for hosts that route every private one.
var (
	defaultServiceRanges = []string{"10.96.0.0/12", "10.213.0.0/16", "10.159.0.0/16", "172.29.0.0/16", "172.25.0.0/16", "198.19.0.0/16"}
	defaultPodRanges     = []string{"10.244.0.0/16", "10.212.0.0/16", "10.158.0.0/16", "172.28.0.0/16", "172.24.0.0/16", "198.18.0.0/16"}
)

// fillRanges gives the cluster the ranges that nothing has named.
func (n *node) fillRanges() {
	s := &n.settings
	// A first set-up may have failed after it chose them, and before the cluster was on record.
	if chosen := n.host.Cluster; chosen != nil && !n.host.NewCluster {
		s.ServiceRanges, s.PodRanges = orElse(s.ServiceRanges, chosen.ServiceRanges), orElse(s.PodRanges, chosen.PodRanges)
	}
	var inUse []netip.Prefix
	// An outside etcd may hold a cluster already, which has the usual ranges.
	if n.host.NewCluster && MakesCluster(s) && len(s.EtcdServers) == 0 {
		inUse = slices.Concat(n.host.InUse, s.ServiceRanges, s.PodRanges)
	}
	s.ServiceRanges = orElse(s.ServiceRanges, []netip.Prefix{firstFree(defaultServiceRanges, inUse)})
	s.PodRanges = orElse(s.PodRanges, []netip.Prefix{firstFree(defaultPodRanges, inUse)})
}

// firstFree returns the usual range if none is free. Set-up then names what it collides with.
func firstFree(candidates []string, inUse []netip.Prefix) netip.Prefix {
	for _, text := range candidates {
		if candidate := netip.MustParsePrefix(text); !slices.ContainsFunc(inUse, candidate.Overlaps) {
			return candidate
		}
	}
	return netip.MustParsePrefix(candidates[0])
}
