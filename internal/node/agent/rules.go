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

// periodsPerRewrite is how often a table is written whole, though nothing seems amiss.
const periodsPerRewrite = 30

// unenforced is a fault of NetworkPolicy alone, with which the network works.
type unenforced struct{ error }

// ruleKeeper is what the rules' loop carries from pass to pass.
type ruleKeeper struct {
	*Agent
	// sandboxes is nil where no policy is enforced.
	sandboxes *sandboxes
	// tables has a keeper by name for each that could be opened.
	tables  map[string]*netfilter.Keeper
	periods int
	holders map[netip.Addr]types.NamespacedName
}

func (r *ruleKeeper) reconcile(ctx context.Context, periodic bool) (string, error) {
	if err := r.unwanted(); err != nil {
		clear(r.tables)
		return "", errors.Join(err, r.system.RemoveTable(netfilter.Filter))
	}
	self, err := r.self()
	if err != nil {
		return "", err
	}
	network := netfilter.Network{
		Bridge: podnet.Device, ClusterRanges: r.options.PodRanges, NodeRanges: self.PodRanges,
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
	if err := errors.Join(r.system.enforces(self.PodRanges), r.endFlows(network.Policy.Holders)); err != nil {
		return "", unenforced{err}
	}
	return summary, nil
}

func (r *ruleKeeper) write(ctx context.Context, network netfilter.Network, periodic bool) error {
	if periodic {
		r.periods++
	}
	tables := netfilter.Plan(network)
	for _, name := range []string{netfilter.Filter, netfilter.NAT} {
		if r.tables[name] == nil {
			nft, err := r.system.OpenTable(name)
			if err != nil {
				return fmt.Errorf("nothing is masqueraded and no policy is enforced, since nftables cannot be used: %w", err)
			}
			r.tables[name] = netfilter.NewKeeper(nft)
		}
		keeper := r.tables[name]
		if periodic && r.periods%periodsPerRewrite == 0 {
			keeper.Forget()
		} else if periodic && !keeper.Verify(ctx) && ctx.Err() == nil {
			r.system.Notef("something changed the nftables table %s; writing it anew", name)
		}
		if err := keeper.Apply(ctx, tables[name]); err != nil {
			return fmt.Errorf("nftables refused the table %s: %w", name, err)
		}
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
