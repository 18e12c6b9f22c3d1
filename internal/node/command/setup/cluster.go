package setup

import (
	"context"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

type clusterState struct {
	// recorded is what the cluster was made with, or nil, and running what it runs with now.
	recorded  *state.Cluster
	running   state.Cluster
	ca        []byte
	published bool
}

func observeCluster(ctx context.Context, m *machine.Machine, w *want) (seen clusterState, err error) {
	seen.running, _ = desired.Cluster(m, w.Plan)
	seen.ca = []byte(m.Text(component.CAFile))
	glanceAsAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) error {
		seen.published = join.IsPublished(ctx, admin, "https://"+w.Plan.Cluster.APIServer, seen.ca)
		return nil
	})
	seen.recorded, err = state.ReadCluster(m)
	return seen, err
}

// planCluster records what a cluster was made with, and gives it the objects that nodes join by.
func planCluster(w *want, seen clusterState) (actions []machine.Action, err error) {
	if seen.recorded != nil {
		seen.running.UID, seen.running.CA = seen.recorded.UID, seen.recorded.CA
	}
	if seen.running.UID == "" || seen.running != *seen.recorded {
		actions = append(actions, machine.Step("record the cluster", func(ctx context.Context, m *machine.Machine) error {
			if err := w.asAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) (err error) {
				seen.running.UID, err = clusterUID(ctx, admin)
				return err
			}); err != nil {
				return err
			}
			return seen.running.Write(m)
		}))
	}
	if !seen.published {
		actions = append(actions, w.adminStep("apply the roles and the cluster-info that nodes join by", func(ctx context.Context, admin *kube.Client) error {
			return join.Publish(ctx, admin, "https://"+w.Plan.Cluster.APIServer, seen.ca)
		}))
	}
	return actions, nil
}
