package setup

import (
	"context"
	"fmt"
	"strings"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/condition/preflight"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

// preflightPhase refuses a host on which set-up cannot succeed.
func preflightPhase() phase { return newPhase("preflight", observePreflight, planPreflight) }

type preflightSeen struct {
	Findings []preflight.Finding
	// Recovering says that the node is being brought back, at boot or amid an install. To stop there
	// would protect nothing, and would leave undone what set-up can do.
	Recovering bool
}

func observePreflight(ctx context.Context, m *machine.Machine, w *want) (seen preflightSeen, err error) {
	host := preflight.Host{Machine: m, Plan: w.Plan, Runtime: cri.At(w.Plan.Settings.RuntimeEndpoint), SetUp: w.Before != nil}
	host.Slot = w.Slot
	seen.Findings = preflight.Run(ctx, host.Decisive()...)
	if host.SetUp {
		// A dry run may have no systemd to ask, and is then not its unit's.
		unit, _ := m.Units.Show(ctx, installtree.ConfigureUnit)
		seen.Recovering = unit.State == "activating" || m.Exists(state.InterruptedMark)
	}
	return seen, context.Cause(ctx)
}

func planPreflight(_ *want, seen preflightSeen) (warnings []machine.Action, err error) {
	var refusals []string
	for _, f := range seen.Findings {
		if f.Dooms && !seen.Recovering {
			refusals = append(refusals, fmt.Sprintf("%s: %s\n  Remedy: %s", f.Check, f.Detail, f.Remedy))
		} else if f.Level == preflight.Fail {
			warnings = append(warnings, machine.Warning(fmt.Sprintf("%s: %s; %s", f.Check, f.Detail, f.Remedy)))
		}
	}
	if len(refusals) > 0 {
		return nil, fmt.Errorf("this machine cannot run the node: %s", strings.Join(refusals, "\n"))
	}
	return warnings, nil
}
