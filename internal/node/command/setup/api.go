package setup

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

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
