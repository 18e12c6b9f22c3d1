package setup

import (
	"context"

	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/machine"
)

func observeRestore(_ context.Context, m *machine.Machine, _ *want) (unfinished, _ error) {
	return backup.CheckNoRestore(m), nil
}

// planRestore keeps set-up from making keys, or an empty etcd, in the gaps that a restore has left.
func planRestore(_ *want, unfinished error) ([]machine.Action, error) { return nil, unfinished }
