package setup

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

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
	published bool
}

// clusterPhase records what a cluster was made with, and gives it the objects that nodes join by.
func clusterPhase() phase { return newPhase("cluster", observeCluster, planCluster) }

func observeCluster(ctx context.Context, m *machine.Machine, w *want) (seen clusterState, err error) {
	seen.running, _ = desired.Cluster(m, w.Plan)
	glanceAsAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) error {
		seen.published = join.IsPublished(ctx, admin, "https://"+w.Plan.Cluster.APIServer, []byte(m.Text(component.CAFile)))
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
		actions = append(actions, publish{"https://" + w.Plan.Cluster.APIServer, w.Node, w.Timeout})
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
	var namespace corev1.Namespace
	err := asAdmin(ctx, m, a.node, a.limit, func(ctx context.Context, admin *kube.Client) error {
		return admin.Get(ctx, systemNamespace, &namespace)
	})
	if err != nil {
		return err
	}
	a.cluster.UID = string(namespace.UID)
	return a.cluster.Write(m)
}

type publish struct {
	server string
	node   *state.Node
	limit  time.Duration
}

func (publish) String() string { return "apply the roles and the cluster-info that nodes join by" }

func (a publish) Do(ctx context.Context, m *machine.Machine) error {
	ca, err := m.ReadFile(component.CAFile)
	if err != nil {
		return err
	}
	return asAdmin(ctx, m, a.node, a.limit, func(ctx context.Context, admin *kube.Client) error {
		return join.Publish(ctx, admin, a.server, ca)
	})
}
