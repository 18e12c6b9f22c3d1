package upkeep

import (
	"context"
	"errors"
	"time"

	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

// EnsureWritable is set-up's first step on a running cluster. The alarm of a full database outlives a restart, a
// restore and a higher quota, and each later step would fail on it under another name.
type EnsureWritable struct {
	Node  *state.Node
	Limit time.Duration
}

// String is "", since without an alarm this only waits.
func (EnsureWritable) String() string { return "" }

// Do implements machine.Action.
func (a EnsureWritable) Do(ctx context.Context, m *machine.Machine) error {
	var found Health
	probe := func(ctx context.Context) (err error) {
		found, err = Probe(ctx, m)
		return err
	}
	if err := health.Await(ctx, m, a.Node, a.Limit, probe); err != nil || !found.Failed {
		return err
	}
	var err error
	if roster, leads := led(ctx, m); leads {
		err = new(keeper).makeRoom(ctx, m, a.Node, roster)
	} else if roster, unknown := members.Survey(ctx, m); unknown == nil && hasRoom(roster) {
		err = disarm(ctx, m)
	}
	if again := health.Await(ctx, m, a.Node, a.Limit, probe); again != nil || !found.Failed {
		return again
	}
	return errors.Join(errors.New(found.Detail+"; "+found.Remedy), err)
}
