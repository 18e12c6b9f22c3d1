package setup

import (
	"hyperpack/internal/node/etcd/upkeep"
	"hyperpack/internal/node/machine"
)

// etcdWritablePhase clears etcd's alarm if there is room again, or fails with the cause before any write does.
func etcdWritablePhase() phase {
	return newPhase("etcd writable", observeNothing, func(w *want, _ struct{}) ([]machine.Action, error) {
		return []machine.Action{upkeep.EnsureWritable{Node: w.Node, Limit: w.Timeout}}, nil
	})
}
