package setup

import (
	"context"
	"os"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/state"
)

func observeReceived(_ context.Context, m *machine.Machine, _ *want) ([]string, error) {
	// With no install under way, the bundle may be about to be installed.
	if !m.Exists(state.InterruptedMark) {
		return nil, nil
	}
	return m.Glob(bundle.Received), nil
}

// planReceived removes the bundle that a rollout has sent, which the installer has unpacked by now. The rollout may
// not reach the node again to do so.
func planReceived(_ *want, paths []string) (actions []machine.Action, err error) {
	for _, path := range paths {
		actions = append(actions, machine.Step("remove "+path, func(_ context.Context, m *machine.Machine) error {
			if err := os.RemoveAll(m.Path(path)); err != nil {
				m.Notef("warning: %v; remove it for the room", err)
			}
			return nil
		}))
	}
	return actions, nil
}
