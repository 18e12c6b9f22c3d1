package setup

import (
	"context"

	"hyperpack/internal/node/condition"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
)

// awaitPhase succeeds once the conditions of a verdict hold.
func awaitPhase(name string, verdict condition.Verdict) phase {
	return newPhase(name, observeNothing, func(w *want, _ struct{}) ([]machine.Action, error) {
		return []machine.Action{machine.Step("", func(ctx context.Context, m *machine.Machine) error {
			return w.subject(ctx, m).Await(ctx, verdict, w.Timeout)
		})}, nil
	})
}

func (w *want) bridgedBeside(otherCNI string) bool { return otherCNI == "" && !w.Node.NoBridge }

// verdictLine says how a node stands whose set-up has succeeded.
func (w *want) verdictLine(m *machine.Machine) string {
	if other, _ := podnet.Other(m); !w.bridgedBeside(other) {
		return "node " + w.Node.Name + " runs, and leaves its pods' network to another CNI"
	}
	return "node " + w.Node.Name + " is Ready"
}
