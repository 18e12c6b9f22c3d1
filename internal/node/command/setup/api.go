package setup

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

// apiPhase waits for a control plane's API server, so that the later phases can ask it.
func apiPhase() phase {
	return newPhase("api", func(_ context.Context, m *machine.Machine, _ *want) (*state.Cluster, error) {
		return state.ReadCluster(m)
	}, func(w *want, made *state.Cluster) ([]machine.Action, error) {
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
	var uid string
	err := asAdmin(ctx, m, a.node, a.limit, func(ctx context.Context, admin *kube.Client) (err error) {
		if err := health.Probe(ctx, m, server.Ready); err != nil {
			return err
		}
		uid, err = clusterUID(ctx, admin)
		return err
	})
	if err != nil || a.uid == "" || a.uid == uid {
		return err
	}
	return fmt.Errorf("etcd holds other data than this cluster's: its namespace kube-system has the UID %s, not %s; "+
		"if a disk is not mounted, mount it and reboot; to go on with this data, remove %s", uid, a.uid, state.ClusterFile.Path)
}

// clusterUID returns the UID of the namespace kube-system, which is made with the cluster.
func clusterUID(ctx context.Context, admin *kube.Client) (string, error) {
	namespace, err := admin.Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return string(namespace.UID), nil
}
