package setup

import (
	"context"
	"errors"

	"hyperpack/internal/node/etcd/damage"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

func observeDamage(ctx context.Context, m *machine.Machine, w *want) (*damage.Report, error) {
	// An install goes back by itself if etcd fails, and to the data that it found.
	if w.Member == nil || w.Member.Stage != state.Voting || w.Staged || w.Installer {
		return nil, nil
	}
	return damage.Diagnose(ctx, m, w.Before), nil
}

// planDamage makes a damaged member a joining one. The later phases then join it as they would a new control plane.
func planDamage(w *want, found *damage.Report) ([]machine.Action, error) {
	if found == nil || !found.Heals {
		return nil, nil
	}
	return append([]machine.Action{machine.Note(found.Detail)}, damage.Discard(w.Before, w.Member, found.Aside)...), nil
}

// explainDamage names a damaged etcd in the error of a failed run.
func explainDamage(ctx context.Context, m *machine.Machine, failure error) error {
	node, _ := state.ReadIfAny(m) // The failure says more than a damaged record does.
	switch found := damage.Diagnose(ctx, m, node); {
	case found == nil || found.Begun:
		return failure
	case errors.As(failure, new(*health.Fault)):
		// That would blame etcd's flags.
		return found
	default:
		return errors.Join(found, failure)
	}
}

// healingIsDue reports whether a run of set-up would heal this node's etcd, or go on with that.
func healingIsDue(ctx context.Context, m *machine.Machine) bool {
	node, _ := state.ReadIfAny(m) // The reconciler's pass reports a damaged record.
	if !damage.Suspected(ctx, m) || state.RestoringFile.Exists(m) {
		return false
	}
	found := damage.Diagnose(ctx, m, node)
	if found == nil || !found.Heals {
		return false
	}
	// Healing itself stops units.
	resting, err := unitsAtRest(ctx, m, node)
	return found.Begun || resting == "" && err == nil
}
