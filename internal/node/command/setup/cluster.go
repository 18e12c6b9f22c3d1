package setup

import (
	"context"
	"time"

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

// clusterPhase records what a cluster was made with, and gives it the objects that nodes join by.
func clusterPhase() phase { return newPhase("cluster", observeCluster, planCluster) }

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

func planCluster(w *want, seen clusterState) (actions []machine.Action, err error) {
	if seen.recorded != nil {
		seen.running.UID, seen.running.CA = seen.recorded.UID, seen.recorded.CA
	}
	if seen.running.UID == "" || seen.running != *seen.recorded {
		actions = append(actions, recordRunningCluster{seen.running, w.Node, w.Timeout})
	}
	if !seen.published {
		actions = append(actions, adminAction{"apply the roles and the cluster-info that nodes join by", w.Node, w.Timeout,
			func(ctx context.Context, admin *kube.Client) error {
				return join.Publish(ctx, admin, "https://"+w.Plan.Cluster.APIServer, seen.ca)
			}})
	}
	return actions, nil
}

// recordRunningCluster is recordCluster with the UID that the API server tells.
type recordRunningCluster struct {
	cluster state.Cluster
	node    *state.Node
	limit   time.Duration
}

func (recordRunningCluster) String() string { return "record the cluster" }

func (a recordRunningCluster) Do(ctx context.Context, m *machine.Machine) error {
	if err := asAdmin(ctx, m, a.node, a.limit, func(ctx context.Context, admin *kube.Client) (err error) {
		a.cluster.UID, err = clusterUID(ctx, admin)
		return err
	}); err != nil {
		return err
	}
	return a.cluster.Write(m)
}
