package setup

import (
	"context"
	"os"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/state"
)

// receivedPhase removes the bundle that a rollout has sent, which the installer has unpacked by now. The rollout may
// not reach the node again to do so.
func receivedPhase() phase { return newPhase("received", observeReceived, planReceived) }

func observeReceived(_ context.Context, m *machine.Machine, _ *want) ([]string, error) {
	// With no install under way, the bundle may be about to be installed.
	if !m.Exists(state.InterruptedMark) {
		return nil, nil
	}
	return m.Glob(bundle.Received), nil
}

func planReceived(_ *want, paths []string) (actions []machine.Action, err error) {
	for _, path := range paths {
		actions = append(actions, removeReceived(path))
	}
	return actions, nil
}

type removeReceived string

func (a removeReceived) String() string { return "remove " + string(a) }

func (a removeReceived) Do(_ context.Context, m *machine.Machine) error {
	if err := os.RemoveAll(m.Path(string(a))); err != nil {
		m.Notef("warning: %v; remove it for the room", err)
	}
	return nil
}
