package setup

import (
	"context"

	"hyperpack/internal/node/condition"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
)

// verdictPhase succeeds only on a node that can run a pod.
func verdictPhase() phase { return awaitPhase("verdict", condition.Started) }

func awaitPhase(name string, verdict condition.Verdict) phase {
	return newPhase(name, observeNothing, func(w *want, _ struct{}) ([]machine.Action, error) {
		return []machine.Action{awaitVerdict{w, verdict}}, nil
	})
}

type awaitVerdict struct {
	want    *want
	verdict condition.Verdict
}

func (awaitVerdict) String() string { return "" }

func (a awaitVerdict) Do(ctx context.Context, m *machine.Machine) error {
	return a.want.subject(ctx, m).Await(ctx, a.verdict, a.want.Timeout)
}

func (w *want) bridgedBeside(otherCNI string) bool { return otherCNI == "" && !w.Node.NoBridge }

// verdictLine says how a node stands whose set-up has succeeded.
func (w *want) verdictLine(m *machine.Machine) string {
	if other, _ := podnet.Other(m); !w.bridgedBeside(other) {
		return "node " + w.Node.Name + " runs, and leaves its pods' network to another CNI"
	}
	return "node " + w.Node.Name + " is Ready"
}
