package setup

import (
	"context"
	"fmt"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/condition"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

// subject returns the node that set-up is making, for the table of conditions.
func (w *want) subject(ctx context.Context, m *machine.Machine) condition.Subject {
	s := condition.Subject{
		Machine: m, Profile: desired.ProfileOf(w.Node), Slot: w.Slot, Plan: w.Plan, Node: w.Node,
		Runtime: cri.At(w.Plan.Settings.RuntimeEndpoint), SetUp: w.Before != nil,
	}
	if s.SetUp {
		// A dry run may have no systemd to ask. It then does not run in that unit either.
		unit, _ := m.Units.Show(ctx, installtree.ConfigureUnit)
		s.Recovering = unit.State == "activating" || m.Exists(state.InterruptedMark)
	}
	return s
}

func observePreflight(ctx context.Context, m *machine.Machine, w *want) (condition.Findings, error) {
	s := w.subject(ctx, m)
	failures := s.Judge(ctx, condition.Preflight).Failures()
	for i := range failures {
		// To stop a node that is being brought back would protect nothing, and would leave undone what set-up can do.
		failures[i].Fatal = failures[i].Fatal && !s.Recovering
	}
	return failures, context.Cause(ctx)
}

// planPreflight refuses a host on which set-up cannot succeed.
func planPreflight(_ *want, failures condition.Findings) (warnings []machine.Action, err error) {
	var fatal condition.Findings
	for _, f := range failures {
		if f.Fatal {
			fatal = append(fatal, f)
		}
		warnings = append(warnings, machine.Warning(fmt.Sprintf("%s: %s; %s", f.Check, f.Detail, f.Remedy)))
	}
	if err := fatal.Err(); err != nil {
		return nil, fmt.Errorf("this machine cannot run the node: %w", err)
	}
	return warnings, nil
}
