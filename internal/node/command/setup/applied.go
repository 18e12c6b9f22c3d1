package setup

import (
	"context"
	"slices"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

func observeApplied(_ context.Context, m *machine.Machine, _ *want) (*state.Applied, error) {
	stored, _ := state.ReadApplied(m) // A damaged record is written again.
	return stored, nil
}

// planApplied records the kube-env from which the reconciler keeps the node.
func planApplied(w *want, stored *state.Applied) ([]machine.Action, error) {
	if w.isApplied(stored) {
		return nil, nil
	}
	return []machine.Action{state.AppliedFile.Set(&state.Applied{KubeEnv: string(w.EnvText), Binary: w.Slot.Platform().BinarySHA256})}, nil
}

func (w *want) isApplied(stored *state.Applied) bool {
	return stored != nil && stored.KubeEnv == string(w.EnvText) && stored.Binary == w.Slot.Platform().BinarySHA256
}

// hasPassed reports whether a phase has run to its end with this kube-env and binary.
func (w *want) hasPassed(m *machine.Machine, p phase) bool {
	stored, _ := state.ReadApplied(m)
	return w.isApplied(stored) && slices.Contains(stored.Passed, p.name)
}

func (w *want) recordPassed(m *machine.Machine, p phase) error {
	return state.AppliedFile.Update(m, func(stored *state.Applied) *state.Applied {
		// Another run may have applied another kube-env meanwhile.
		if w.isApplied(stored) {
			stored.Passed = state.Union(stored.Passed, p.name)
		}
		return stored
	})
}

// fromApplied prepares a run that no operator has started, and which must therefore not apply an edit of kube-env.
func fromApplied(ctx context.Context, m *machine.Machine, slot *installed.Slot, kind runKind) (*Setup, error) {
	text, err := desired.AppliedText(m)
	if err != nil {
		return nil, err
	}
	return New(ctx, m, Request{Slot: slot, EnvName: component.KubeEnvFile, EnvText: text, Timeout: cmdutil.DefaultTimeout, kind: kind})
}
