package setup

import (
	"context"

	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/machine"
)

// restorePhase keeps set-up from making keys, or an empty etcd, in the gaps that a restore has left.
func restorePhase() phase {
	return newPhase("restore", func(_ context.Context, m *machine.Machine, _ *want) (struct{}, error) {
		return struct{}{}, backup.CheckNoRestore(m)
	}, func(*want, struct{}) ([]machine.Action, error) { return nil, nil })
}
