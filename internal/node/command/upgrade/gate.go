package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/condition"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/charts"
	"hyperpack/internal/node/release/installed"
)

// gateTimeout is how long pods and routes may take to recover from the servers' restart.
const gateTimeout = 2 * time.Minute

// gate is the action that fails an upgrade if something that worked before it no longer does.
// A fault from before is no obstacle, since the upgrade may be its fix.
type gate struct {
	before condition.Findings
	// product says that the product's workloads were ready.
	product bool
	timeout time.Duration
}

// findings asks the release in use, since only that knows what its own node should be like.
func findings(ctx context.Context, m *machine.Machine) (condition.Findings, error) {
	output, runErr := m.Run(ctx, m.Path(installtree.Binary), "node", "check", "--json")
	found, err := condition.ParseFindings(output)
	if err != nil {
		return nil, cmp.Or(runErr, err)
	}
	return found.ForGate(), nil
}

func (u *Upgrader) openGate(ctx context.Context, v *move) gate {
	g := gate{timeout: u.Timeout, product: judgesProduct(ctx, u.Machine, v.Old) && checkProduct(ctx, u.Machine) == nil}
	var err error
	if g.before, err = findings(ctx, u.Machine); err != nil {
		u.Machine.Notef("warning: the node could not be checked first: %v", err)
	}
	for _, f := range g.before.Failures() {
		u.Machine.Notef("warning: the check %s already fails: %s", f.Check, f.Detail)
	}
	return g
}

func (gate) String() string { return "" }

func (g gate) Do(ctx context.Context, m *machine.Machine) error {
	if len(g.before) > 0 {
		// The probes take longer than Poll allows a try.
		if err := m.Poll(ctx, min(g.timeout, gateTimeout), func(context.Context) error {
			after, err := findings(ctx, m)
			fresh, _ := after.Since(g.before)
			return errors.Join(err, fresh.Err())
		}); err != nil {
			return fmt.Errorf("a check that passed before now fails: %w", err)
		}
	}
	if !g.product {
		return nil
	}
	return awaitProduct(ctx, m, g.timeout)
}

// judgesProduct is false during a rollout, which may have drained this node, and judges the product at its end.
func judgesProduct(ctx context.Context, m *machine.Machine, slot *installed.Slot) bool {
	return len(slot.Release.Charts) > 0 && !charts.Held(ctx, m)
}

func checkProduct(ctx context.Context, m *machine.Machine) error {
	_, err := m.Run(ctx, m.Path(installtree.Binary), "node", "charts", "check")
	return err
}

// awaitProduct is for charts that have not changed, which set-up does not judge.
func awaitProduct(ctx context.Context, m *machine.Machine, timeout time.Duration) error {
	if err := m.Poll(ctx, timeout, func(context.Context) error { return checkProduct(ctx, m) }); err != nil {
		return fmt.Errorf("the product does not work: %w", err)
	}
	return nil
}
