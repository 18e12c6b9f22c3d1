package setup

import (
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/machine"
)

// planLearner has etcd expect a joining control plane. It comes as late as it can, since no other
// machine can join until this one is through.
func planLearner(w *want, _ struct{}) ([]machine.Action, error) {
	if !w.joinsEtcd() {
		return nil, nil
	}
	addLearner := members.AddLearner{
		Name: w.Node.Name, PeerURL: render.PeerURL(w.Plan.Settings.NodeIP), DataDir: w.Node.EtcdDataDir,
		Entry: w.Env.APIServerHost, Limit: w.Timeout,
	}
	if w.Before != nil {
		var pods []string
		if server, _ := w.Before.Server(component.Etcd); server.Unit == "" {
			pods = []string{component.Etcd}
		}
		addLearner.Stop = etcd.Stop(w.Before, []string{etcd.Runner(w.Before)}, pods)
	}
	return []machine.Action{addLearner}, nil
}

// promotion comes between the start of a learner and the first wait for it, since it is not ready before.
func promotion(w *want) []machine.Action {
	if !w.joinsEtcd() {
		return nil
	}
	return []machine.Action{members.Promote{Node: w.Node, Limit: w.Timeout}}
}
