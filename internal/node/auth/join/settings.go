package join

import (
	"context"
	"path"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// Glance is how long a node waits for its control plane when it can go on without an answer.
const Glance = 3 * time.Second

// Settings reads the cluster's settings, as its node or else with a token for this server. It returns
// nil if there is no answer, or if the cluster is of a release that stores none.
func Settings(ctx context.Context, m *machine.Machine, server string, tokenText kubeenv.Secret) (*builtin.Settings, error) {
	ctx, cancel := context.WithTimeout(ctx, Glance)
	defer cancel()
	var settings *builtin.Settings
	read := func(client *kube.Client) (err error) {
		settings, err = readSettings(ctx, client)
		return err
	}
	err := kube.As(m, component.KubeletKubeconfig, read)
	if token, badToken := Parse(tokenText); badToken == nil && !m.Exists(component.KubeletKubeconfig) {
		if client, _, failed := connect(ctx, m, server, token); failed == nil {
			defer client.Close()
			err = read(client)
		}
	}
	if machine.IsPermanent(err) {
		return nil, err
	}
	return settings, nil
}

// SettingsIfAny returns the cluster's settings, or nil if it stores none.
func SettingsIfAny(ctx context.Context, client *kube.Client) (*builtin.Settings, error) {
	settings, err := readSettings(ctx, client)
	return settings, kube.IgnoreNotFound(err)
}

// readSettings fails permanently only if the stored settings cannot be parsed.
func readSettings(ctx context.Context, client *kube.Client) (*builtin.Settings, error) {
	stored, err := client.ConfigMaps(systemNamespace).Get(ctx, path.Base(builtin.SettingsPath), metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	settings, err := builtin.ReadSettings(stored)
	if err != nil {
		return nil, machine.Permanent(err)
	}
	return settings, nil
}
