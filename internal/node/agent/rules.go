package agent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"k8s.io/apimachinery/pkg/types"

	"hyperpack/internal/node/netfilter"
	"hyperpack/internal/node/netpolicy"
	"hyperpack/internal/node/netroute"
	"hyperpack/internal/node/podnet"
)

// periodsPerRewrite is how often the table is written whole, though nothing seems amiss.
const periodsPerRewrite = 30

// ruleKeeper is what the rules' loop carries from pass to pass.
type ruleKeeper struct {
	*Agent
	// sandboxes is nil where no policy is enforced.
	sandboxes *sandboxes
	table     *netfilter.Keeper
	periods   int
	holders   map[netip.Addr]types.NamespacedName
}

func (r *ruleKeeper) reconcile(ctx context.Context, periodic bool) (string, error) {
	if err := r.system.Displaced(); err != nil {
		r.table = nil
		return "", errors.Join(err, r.system.RemoveTable())
	}
	self, err := r.self()
	if err != nil {
		return "", err
	}
	network := netfilter.Network{
		Bridge: podnet.Device, ClusterRanges: r.options.ClusterRanges, NodeRanges: self.PodRanges,
		Tunnel: r.options.Mode == netroute.VXLAN,
	}
	if network.Tunnel {
		for _, node := range r.cluster.nodes.list() {
			network.TunnelPeers = append(network.TunnelPeers, node.Addresses...)
		}
	}
	if !r.options.Policy {
		return "masquerading; NetworkPolicy is off", r.write(ctx, network, periodic)
	}
	cluster := r.cluster.forPolicies()
	if len(cluster.Policies) > 0 {
		cluster.Sandboxes = r.sandboxes.read()
	}
	network.Policy = netpolicy.Compile(self.Name, cluster)
	if err := r.write(ctx, network, periodic); err != nil {
		return "", err
	}
	summary := fmt.Sprintf("masquerading; NetworkPolicy is enforced, and the cluster has %d", len(cluster.Policies))
	return summary, errors.Join(r.system.enforces(self.PodRanges), r.endFlows(network.Policy.Holders))
}

func (r *ruleKeeper) write(ctx context.Context, network netfilter.Network, periodic bool) error {
	if r.table == nil {
		nft, err := r.system.OpenTable()
		if err != nil {
			return fmt.Errorf("this kernel's nftables cannot be used, so nothing is masqueraded and no policy enforced: %w", err)
		}
		r.table = netfilter.NewKeeper(nft)
	}
	if periodic {
		if r.periods++; r.periods%periodsPerRewrite == 0 {
			r.table.Forget()
		} else if !r.table.Verify(ctx) {
			r.system.Notef("something changed the nftables table %s; writing it anew", netfilter.Name)
		}
	}
	if err := r.table.Apply(ctx, netfilter.Plan(network)); err != nil {
		return fmt.Errorf("nftables refused the table %s: %w", netfilter.Name, err)
	}
	return nil
}

// endFlows forgets the connections of pods that are gone, lest the next pod at the address inherit their leave.
func (r *ruleKeeper) endFlows(holders map[netip.Addr]types.NamespacedName) error {
	var vacated []netip.Addr
	for address, pod := range r.holders {
		// With no policy left there are no holders, though every pod is still there.
		if holders != nil && holders[address] != pod {
			vacated = append(vacated, address)
		}
	}
	if len(vacated) > 0 {
		if err := r.system.EndFlows(vacated); err != nil {
			return fmt.Errorf("forgetting the connections of %v: %w", vacated, err)
		}
	}
	r.holders = holders
	return nil
}
