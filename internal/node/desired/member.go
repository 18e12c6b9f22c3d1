package desired

import (
	"cmp"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Membership returns the node's place among several control planes: the one on record, or the one that
// its kube-env asks for. It is nil for any other node, and for one whose token has been overtaken by a
// restore, which leaves data and no record.
func Membership(m *machine.Machine, env *kubeenv.Env) (*state.Membership, error) {
	if !ProfileFor(env).OwnsPKI {
		return nil, nil
	}
	if stored, err := state.MemberFile.Read(m); err != nil || stored != nil {
		return stored, err
	}
	made, err := Made(m)
	token, _ := join.Parse(env.JoinToken)
	if err != nil || made != nil || token.Key == "" || m.Exists(etcd.Member(cmp.Or(env.EtcdDataDir, render.DefaultEtcdDataDir))) {
		return nil, err
	}
	return &state.Membership{Stage: state.Joining, Applied: render.ClusterKeys(env)}, nil
}

func member(m *machine.Machine, env *kubeenv.Env) (*render.Member, error) {
	stored, err := Membership(m, env)
	if stored == nil {
		return nil, err
	}
	edited := stored.Stage == state.Voting && stored.Applied != render.ClusterKeys(env)
	return &render.Member{InitialCluster: stored.InitialCluster, Entry: stored.Entry, Edited: edited}, nil
}

// follows reports whether another node may change the cluster's settings.
func follows(m *machine.Machine, env *kubeenv.Env) bool {
	stored, _ := Membership(m, env)
	return stored != nil || !render.MakesCluster(env)
}
