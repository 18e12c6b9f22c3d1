package agent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"k8s.io/apimachinery/pkg/types"

	"hyperpack/internal/node/network/netfilter"
	"hyperpack/internal/node/network/netpolicy"
	"hyperpack/internal/node/network/netroute"
	"hyperpack/internal/node/network/podnet"
)

// policyError is a failure of NetworkPolicy alone: the network still works.
type policyError struct{ error }

// ruleKeeper is what the rules' loop carries from pass to pass.
type ruleKeeper struct {
	*Agent
	sandboxes *sandboxes
	tables    *tables
	holders   map[netip.Addr]types.NamespacedName
}

func (r *ruleKeeper) reconcile(ctx context.Context, periodic bool) (string, error) {
	if err := r.disabled(); err != nil {
		return "", errors.Join(err, r.tables.withdraw())
	}
	self, err := r.self()
	if err != nil {
		return "", err
	}
	r.sandboxes.refresh(periodic)
	network := netfilter.Network{
		Bridge: podnet.Device, ClusterRanges: r.options.PodRanges, NodeRanges: self.PodRanges, Ports: r.sandboxes.ports,
	}
	defer func() { r.responder.offer(network) }()
	if r.options.Mode == netroute.VXLAN {
		network.TunnelPort = r.options.Port
		for _, node := range r.cluster.nodes.list() {
			network.TunnelPeers = append(network.TunnelPeers, node.Addresses...)
			if node.Name != self.Name {
				network.Routed = append(network.Routed, node.Untunnelled()...)
			}
		}
	}
	if !r.options.Policy {
		return "masquerading; NetworkPolicy is off", r.tables.write(ctx, network, periodic)
	}
	cluster := r.cluster.forPolicies()
	cluster.Sandboxes = r.sandboxes.pods
	network.Policy = netpolicy.Compile(self.Name, cluster)
	if err := r.tables.write(ctx, network, periodic); err != nil {
		return "", err
	}
	summary := fmt.Sprintf("masquerading; NetworkPolicy is enforced, and the cluster has %d", len(cluster.Policies))
	if r.tables.portsError != nil {
		summary += "; addresses are not tied to their pods, as the agent's log explains"
	}
	if err := errors.Join(r.system.enforces(self.PodRanges), r.endFlows(self.PodRanges, network.Policy.Holders)); err != nil {
		return "", policyError{err}
	}
	return summary, nil
}

// endFlows forgets the connections of pods that are gone, so that the next pod at the address does not inherit them.
func (r *ruleKeeper) endFlows(ranges []netip.Prefix, holders map[netip.Addr]types.NamespacedName) error {
	var vacated []netip.Addr
	for address, pod := range r.holders {
		// With no policy left there are no holders, though every pod is still there.
		if holders != nil && holders[address] != pod {
			vacated = append(vacated, address)
		}
	}
	if len(vacated) > 0 {
		if err := r.system.EndFlows(ranges, flowsOf(vacated)); err != nil {
			return fmt.Errorf("forgetting the connections of %v: %w", vacated, err)
		}
	}
	r.holders = holders
	return nil
}
