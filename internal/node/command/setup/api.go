package setup

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

// planAPI waits for a control plane's API server, so that the later phases can ask it.
func planAPI(w *want, _ struct{}) ([]machine.Action, error) {
	return []machine.Action{machine.Step("", w.awaitAPI)}, nil
}

// awaitAPI also refuses an API server that holds another cluster than the one on record.
func (w *want) awaitAPI(ctx context.Context, m *machine.Machine) error {
	made, err := state.ReadCluster(m)
	if err != nil {
		return err
	}
	server, _ := w.Node.Server(component.APIServer)
	var uid string
	err = w.asAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) (err error) {
		if err := health.Probe(ctx, m, server.Ready); err != nil {
			return err
		}
		uid, err = clusterUID(ctx, admin)
		return err
	})
	if err != nil || made == nil || made.UID == "" || made.UID == uid {
		return err
	}
	return fmt.Errorf("etcd holds other data than this cluster's: its namespace kube-system has the UID %s, not %s; "+
		"if a disk is not mounted, mount it and reboot; to go on with this data, remove %s", uid, made.UID, state.ClusterFile.Path)
}

// clusterUID returns the UID of the namespace kube-system, which is made with the cluster.
func clusterUID(ctx context.Context, admin *kube.Client) (string, error) {
	namespace, err := kube.Of[corev1.Namespace](admin, "").Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return string(namespace.UID), nil
}
