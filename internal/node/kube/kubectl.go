package kube

import (
	"context"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
)

// Kubectl has the linked kubectl apply a file of manifests, or with the verb diff fail if that would change anything.
func Kubectl(ctx context.Context, m *machine.Machine, kubeconfig, verb, file string) error {
	_, err := m.RunComponent(ctx, nil, component.Kubectl, verb, "--server-side", "--force-conflicts", "--field-manager=hyperkube",
		"--kubeconfig="+m.Path(kubeconfig), "--filename="+m.Path(file))
	return err
}
