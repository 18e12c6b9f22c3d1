package check

import (
	"context"
	"slices"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/condition/preflight"
	"hyperpack/internal/node/runtime/health"
)

// builtins also says what the release offers and the cluster does not use, since an upgrade turns nothing on.
func (s subject) builtins(ctx context.Context) finding {
	if s.Plan == nil || s.node == nil {
		return finding{}
	}
	states, err := health.Builtins(ctx, s.Machine, s.node)
	if err != nil {
		return preflight.Failure(err.Error(), preflight.Configure)
	}
	for _, b := range states {
		if b.Problem != nil {
			return preflight.Failure(string(b.Name)+": "+b.Explain(ctx, s.Machine, s.node),
				"fix that, or take it out of KUBE_BUILTINS on the control-plane node")
		}
	}
	cluster := s.Plan.Cluster
	detail := builtin.Join(cluster.Builtins)
	if off := slices.DeleteFunc(builtin.Offered(s.slot.Release.Components), cluster.Has); len(off) > 0 {
		detail += "; KUBE_BUILTINS could also turn on " + builtin.Join(off)
	}
	if slices.ContainsFunc(states, func(b health.Builtin) bool { return b.Name == builtin.Policy }) {
		return preflight.Passed("%s", detail)
	}
	detail += "; hyperkube enforces no NetworkPolicy on this node"
	if cluster.Has(builtin.Policy) {
		return preflight.Warning(detail,
			"install a release that has the CNI plugins and leave the network to it, "+
				"or bring a CNI that enforces policies")
	}
	return preflight.Passed("%s", detail)
}
