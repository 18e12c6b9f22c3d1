package desired

import (
	"context"
	"errors"
	"io/fs"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// Node is what a machine should be, by the kube-env that set-up last applied.
type Node struct {
	Slot    *installed.Slot
	Env     *kubeenv.Env
	Plan    *render.Plan
	Profile Profile
}

// Current returns what this machine should be. An edit of kube-env that was not applied has no part in it.
func Current(ctx context.Context, m *machine.Machine) (current Node, err error) {
	if current.Slot, err = installed.InUse(m); err != nil {
		return current, err
	}
	if current.Env, err = AppliedEnv(m, current.Slot); err != nil {
		return current, err
	}
	if current.Plan, err = PlanApplied(ctx, m, current.Slot, current.Env); err != nil {
		return current, err
	}
	record, err := state.ReadIfAny(m)
	if current.Profile = ProfileOf(record); record == nil {
		current.Profile = ProfileFor(&current.Plan.Settings)
	}
	return current, err
}

// AppliedEnv returns the kube-env that set-up last applied. Without a record of that, as before the first
// set-up, it returns the node's kube-env file.
func AppliedEnv(m *machine.Machine, slot *installed.Slot) (*kubeenv.Env, error) {
	text, err := AppliedText(m)
	if err != nil {
		return nil, err
	}
	return slot.Release.KubeEnv.Parse(component.KubeEnvFile, text)
}

// AppliedText is the text of AppliedEnv.
func AppliedText(m *machine.Machine) ([]byte, error) {
	applied, err := state.ReadApplied(m)
	if err != nil {
		return nil, err
	} else if applied != nil {
		return []byte(applied.KubeEnv), nil
	}
	return kubeenv.ReadFile(m.Path(component.KubeEnvFile))
}

// HasUnappliedEdit reports whether the kube-env file differs from what set-up last applied.
func HasUnappliedEdit(m *machine.Machine) bool {
	applied, _ := state.ReadApplied(m)
	text, err := kubeenv.ReadFile(m.Path(component.KubeEnvFile))
	return applied != nil && !errors.Is(err, fs.ErrNotExist) && string(text) != applied.KubeEnv
}
