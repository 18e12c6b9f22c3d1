package setup

import (
	"context"
	"time"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/volumes"
	"hyperpack/internal/node/state"
)

// volumesPhase migrates the built-in storage's volumes to the kind whose pods wait for a missing folder.
func volumesPhase() phase { return newPhase("volumes", observeVolumes, planVolumes) }

func observeVolumes(ctx context.Context, m *machine.Machine, w *want) (left volumes.Migration, err error) {
	if !render.MakesCluster(w.Env) || !w.Plan.Cluster.Has(builtin.Storage) {
		return left, nil
	}
	look := func(ctx context.Context, admin *kube.Client) (err error) {
		left, err = volumes.PlanMigration(ctx, admin)
		return err
	}
	if w.DryRun {
		glanceAsAdmin(ctx, m, look)
		return left, nil
	}
	err = asAdmin(ctx, m, w.Node, w.Timeout, look)
	return left, err
}

func planVolumes(w *want, left volumes.Migration) ([]machine.Action, error) {
	if left.IsDone() {
		return nil, nil
	}
	return []machine.Action{migrateVolumes{w.Node, w.Timeout}}, nil
}

type migrateVolumes struct {
	node  *state.Node
	limit time.Duration
}

func (migrateVolumes) String() string {
	return "turn the built-in storage's hostPath volumes into local ones"
}

func (a migrateVolumes) Do(ctx context.Context, m *machine.Machine) error {
	return asAdmin(ctx, m, a.node, a.limit, volumes.Migrate)
}
