package setup

import (
	"context"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/volumes"
)

func observeVolumes(ctx context.Context, m *machine.Machine, w *want) (left volumes.Migration, err error) {
	if !render.MakesCluster(w.Env) || !w.Plan.Cluster.Has(builtin.Storage) {
		return left, nil
	}
	err = w.readAsAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) (err error) {
		left, err = volumes.PlanMigration(ctx, admin)
		return err
	})
	return left, err
}

// planVolumes migrates the built-in storage's volumes to the kind whose pods wait for a missing folder.
func planVolumes(w *want, left volumes.Migration) ([]machine.Action, error) {
	if left.IsDone() {
		return nil, nil
	}
	return []machine.Action{w.adminStep("turn the built-in storage's hostPath volumes into local ones", volumes.Migrate)}, nil
}
