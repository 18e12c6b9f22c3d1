package setup

import (
	"context"

	"hyperpack/internal/node/machine"
)

// snapshotPhase is the place for a snapshot of etcd's data before another release first runs on it.
func snapshotPhase() phase {
	return phase{"snapshot", func(context.Context, *machine.Machine, *want) ([]machine.Action, error) { return nil, nil }}
}
