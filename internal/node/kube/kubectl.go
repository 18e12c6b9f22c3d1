package kube

import (
	"bytes"
	"context"
	"slices"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
)

// FieldManager owns the fields that the release sets: those of its built-ins and its add-ons.
const FieldManager = "hyperkube"

// ServerSide returns kubectl's arguments to apply manifests, or with the verb diff to fail if that would change anything.
func ServerSide(verb, manager string) []string {
	return []string{verb, "--server-side", "--force-conflicts", "--field-manager=" + manager}
}

// Kubectl has the linked kubectl apply or diff a file of the release's manifests.
func Kubectl(ctx context.Context, m *machine.Machine, kubeconfig, verb, file string) error {
	_, err := m.RunComponent(ctx, nil, slices.Concat([]string{component.Kubectl}, ServerSide(verb, FieldManager),
		[]string{"--kubeconfig=" + m.Path(kubeconfig), "--filename=" + m.Path(file)})...)
	return err
}

// KubectlOn runs the linked kubectl on manifests that are in no file, and returns its output.
func KubectlOn(ctx context.Context, m *machine.Machine, kubeconfig string, manifests []byte, args ...string) (string, error) {
	return m.RunComponent(ctx, bytes.NewReader(manifests),
		slices.Concat([]string{component.Kubectl}, args, []string{"--kubeconfig=" + m.Path(kubeconfig), "--filename=-"})...)
}
