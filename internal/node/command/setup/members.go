package setup

import (
	"context"
	"reflect"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// learnerPhase has etcd expect a joining control plane. It comes as late as it can, since no other
// machine can join until this one is through.
func learnerPhase() phase {
	return newPhase("learner", observeNothing, func(w *want, _ struct{}) ([]machine.Action, error) {
		if !w.joinsEtcd() {
			return nil, nil
		}
		enrol := members.Enrol{
			Name: w.Node.Name, PeerURL: render.PeerURL(w.Plan.Settings.NodeIP), DataDir: w.Node.EtcdDataDir,
			Entry: w.Env.APIServerHost, Limit: w.Timeout,
		}
		if w.Before != nil {
			var pods []string
			if server, _ := w.Before.Server(component.Etcd); server.Unit == "" {
				pods = []string{component.Etcd}
			}
			enrol.Stop = etcd.Stop(w.Before, []string{etcd.Runner(w.Before)}, pods)
		}
		return []machine.Action{enrol}, nil
	})
}

// promotion comes between the start of a learner and the first wait for it, since it is not ready before.
func promotion(w *want) []machine.Action {
	if !w.joinsEtcd() {
		return nil
	}
	return []machine.Action{members.Promote{Node: w.Node, Limit: w.Timeout}}
}

// quorumPhase waits for the other control planes, and says so if they are what is missing.
func quorumPhase() phase {
	return newPhase("quorum", observeNothing, func(w *want, _ struct{}) ([]machine.Action, error) {
		if w.Member == nil {
			return nil, nil
		}
		return []machine.Action{members.Settle{Node: w.Node, PeerURL: render.PeerURL(w.Plan.Settings.NodeIP), Limit: w.Timeout}}, nil
	})
}

// edited reports whether a member's kube-env asks something new of the cluster.
func (w *want) edited() bool {
	return w.Member != nil && w.Member.Stage == state.Voting && w.Member.Applied != render.ClusterKeys(w.Env)
}

// amongPeers guards a phase that writes the cluster's settings. A member that has just booted knows
// them as they were, and another may have changed them since. The monitor then runs set-up again.
func amongPeers(p phase) phase {
	return phase{p.name, func(ctx context.Context, m *machine.Machine, w *want) ([]machine.Action, error) {
		if w.Member == nil || w.edited() || w.DryRun {
			return p.decide(ctx, m, w)
		}
		var now *builtin.Settings
		if err := asAdmin(ctx, m, w.Node, w.Timeout, func(ctx context.Context, admin *kube.Client) (err error) {
			now, err = join.SettingsIfAny(ctx, admin)
			return err
		}); err != nil || now != nil && !reflect.DeepEqual(*now, w.Plan.Cluster) {
			return nil, err
		}
		return p.decide(ctx, m, w)
	}}
}

// appliedPhase notes that the cluster has what a member's kube-env asked for.
func appliedPhase() phase {
	return newPhase("applied", observeNothing, func(w *want, _ struct{}) ([]machine.Action, error) {
		if !w.edited() {
			return nil, nil
		}
		return []machine.Action{recordApplied(render.ClusterKeys(w.Env))}, nil
	})
}

type recordApplied string

func (recordApplied) String() string { return "record what kube-env has asked of the cluster" }

func (a recordApplied) Do(_ context.Context, m *machine.Machine) error {
	return state.UpdateMembership(m, func(s *state.Membership) { s.Applied = string(a) })
}
