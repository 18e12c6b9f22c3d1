package setup

import (
	"context"
	"reflect"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// edited reports whether a member's kube-env asks something new of the cluster.
func (w *want) edited() bool {
	return w.Member != nil && w.Member.Stage == state.Voting && w.Member.Applied != render.ClusterKeys(w.Env)
}

// amongPeers guards a phase that writes the cluster's settings. A member that has just booted knows
// them as they were, and another may have changed them since. The reconciler then brings it up to date.
func amongPeers(p phase) phase {
	return phase{p.name, func(ctx context.Context, m *machine.Machine, w *want) ([]machine.Action, error) {
		if w.Member == nil || w.edited() || !w.waited() {
			return p.decide(ctx, m, w)
		}
		var now *builtin.Settings
		if err := w.asAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) (err error) {
			now, err = join.SettingsIfAny(ctx, admin)
			return err
		}); err != nil || now != nil && !reflect.DeepEqual(*now, w.Plan.Cluster) {
			return nil, err
		}
		return p.decide(ctx, m, w)
	}}
}

// planClusterKeys notes that the cluster has what a member's kube-env asked for.
func planClusterKeys(w *want, _ struct{}) ([]machine.Action, error) {
	if !w.edited() {
		return nil, nil
	}
	return []machine.Action{machine.Step("record what kube-env has asked of the cluster", func(_ context.Context, m *machine.Machine) error {
		return state.UpdateMembership(m, func(s *state.Membership) { s.Applied = render.ClusterKeys(w.Env) })
	})}, nil
}
