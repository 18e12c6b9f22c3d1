package setup

import (
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/machine"
)

// planQuorum waits for the other control planes, and says so if they are what is missing.
func planQuorum(w *want, _ struct{}) ([]machine.Action, error) {
	if w.Member == nil {
		return nil, nil
	}
	return []machine.Action{members.WaitForLeader{Node: w.Node, PeerURL: render.PeerURL(w.Plan.Settings.NodeIP), Limit: w.Timeout}}, nil
}
