package setup

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

const systemNamespace = "/api/v1/namespaces/kube-system"

// ownsCluster reports whether set-up, and not kubeadm or another node, makes the cluster's objects.
func (w *want) ownsCluster() bool { return w.Node.ControlPlane && !w.isKubeadms() }

// asAdmin repeats a request by the cluster's administrator until it succeeds.
func asAdmin(
	ctx context.Context, m *machine.Machine, node *state.Node, limit time.Duration,
	do func(context.Context, *kube.Client) error,
) error {
	return kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error {
		return health.Await(ctx, m, node, limit, func(context.Context) error {
			// Longer than a probe gets: on a slow machine, work that is broken off would never be finished.
			ctx, cancel := context.WithTimeout(ctx, min(limit, time.Minute))
			defer cancel()
			return do(ctx, admin)
		})
	})
}

// glanceAsAdmin makes requests that an API server which is yet to start leaves unanswered.
func glanceAsAdmin(ctx context.Context, m *machine.Machine, do func(context.Context, *kube.Client) error) {
	_ = kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error {
		return machine.Briefly(ctx, func(ctx context.Context) error { return do(ctx, admin) })
	})
}

// apiPhase waits for a control plane's API server, so that the later phases can ask it.
func apiPhase() phase {
	return newPhase("api", func(_ context.Context, m *machine.Machine, _ *want) (*state.Cluster, error) {
		return state.ReadCluster(m)
	}, func(w *want, made *state.Cluster) ([]machine.Action, error) {
		if !w.ownsCluster() {
			return nil, nil
		}
		wait := awaitAPI{node: w.Node, limit: w.Timeout}
		if made != nil {
			wait.uid = made.UID
		}
		return []machine.Action{wait}, nil
	})
}

// awaitAPI also refuses an API server that holds another cluster than the one with this UID.
type awaitAPI struct {
	node  *state.Node
	limit time.Duration
	uid   string
}

func (awaitAPI) String() string { return "" }

func (a awaitAPI) Do(ctx context.Context, m *machine.Machine) error {
	server, _ := a.node.Server(component.APIServer)
	var namespace corev1.Namespace
	err := asAdmin(ctx, m, a.node, a.limit, func(ctx context.Context, admin *kube.Client) error {
		if err := health.Probe(ctx, m, server.Ready); err != nil {
			return err
		}
		return admin.Get(ctx, systemNamespace, &namespace)
	})
	if err != nil || a.uid == "" || a.uid == string(namespace.UID) {
		return err
	}
	return fmt.Errorf("etcd holds other data than this cluster's: its namespace kube-system has the UID %s, not %s; "+
		"if a disk is not mounted, mount it and reboot; to go on with this data, remove %s", namespace.UID, a.uid, state.ClusterFile.Path)
}

type clusterState struct {
	// recorded is what the cluster was made with, or nil, and running what it runs with now.
	recorded  *state.Cluster
	running   state.Cluster
	published bool
}

// clusterPhase records what a cluster was made with, and gives it the objects that nodes join by.
func clusterPhase() phase { return newPhase("cluster", observeCluster, planCluster) }

func observeCluster(ctx context.Context, m *machine.Machine, w *want) (seen clusterState, err error) {
	if !w.ownsCluster() {
		return seen, nil
	}
	seen.running, _ = desired.Cluster(m, w.Plan)
	glanceAsAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) error {
		seen.published = join.IsPublished(ctx, admin, "https://"+w.Plan.Cluster.APIServer, []byte(m.Text(component.CAFile)))
		return nil
	})
	seen.recorded, err = state.ReadCluster(m)
	return seen, err
}

func planCluster(w *want, seen clusterState) (actions []machine.Action, err error) {
	if !w.ownsCluster() {
		return nil, nil
	}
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
