package join

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// Glance is how long a node looks for its control plane where it can do without.
const Glance = 3 * time.Second

// Settings asks a cluster for its own, as its node or else with a token for this server. It returns
// nil if there is no answer, or if the cluster is of a release that stores none.
func Settings(ctx context.Context, m *machine.Machine, server string, tokenText kubeenv.Secret) (*builtin.Settings, error) {
	ctx, cancel := context.WithTimeout(ctx, Glance)
	defer cancel()
	var stored corev1.ConfigMap
	get := func(client *kube.Client) error { return client.Get(ctx, builtin.SettingsPath, &stored) }
	answered := kube.As(m, component.KubeletKubeconfig, get) == nil
	if token, err := Parse(tokenText); err == nil && !m.Exists(component.KubeletKubeconfig) {
		if client, _, err := connect(ctx, m, server, token); err == nil {
			defer client.Close()
			answered = get(client) == nil
		}
	}
	if !answered {
		return nil, nil
	}
	return builtin.ReadSettings(&stored)
}
