package setup

import (
	"hyperpack/internal/node/etcd/upkeep"
	"hyperpack/internal/node/machine"
)

// planEtcdWritable clears etcd's alarm if there is room again, or fails with the cause before any write does.
func planEtcdWritable(w *want, _ struct{}) ([]machine.Action, error) {
	return []machine.Action{upkeep.EnsureWritable{Node: w.Node, Limit: w.Timeout}}, nil
}
