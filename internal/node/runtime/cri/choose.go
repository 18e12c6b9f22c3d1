package cri

import (
	"hyperpack/internal/model/bundled"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Of returns the runtime of a node that is set up.
func Of(node *state.Node) Runtime { return At(node.RuntimeEndpoint) }

// Chosen returns the runtime that this machine was set up with, or else the one that it would be.
func Chosen(m *machine.Machine) (Runtime, error) {
	return ChosenWith(m, m.Exists("/"+installtree.DataDir+"/"+bundled.ArchiveName))
}

// ChosenWith is Chosen for a release that need not be installed yet, and that carries a runtime or does not.
func ChosenWith(m *machine.Machine, carries bool) (Runtime, error) {
	if node, err := state.Read(m); err == nil {
		return Of(node), nil
	}
	if env, err := kubeenv.Read(m.Path(component.KubeEnvFile)); err == nil && env.RuntimeEndpoint != "" {
		return At(env.RuntimeEndpoint), nil
	}
	return Default(m, nil, carries)
}

// Default returns the runtime of a node whose kube-env names none. A node keeps the one that its
// kubelet has had, since its pods are there. A new one takes the release's, if that carries one.
func Default(m *machine.Machine, before *state.Node, carries bool) (Runtime, error) {
	hadKubelet := m.Exists(component.KubeletKubeconfig)
	if before != nil && (hadKubelet || Of(before).IsBundled()) {
		return Of(before), nil
	}
	host, err := Detect(m)
	// Set-up writes the unit before the kubelet's credentials, and both before the record.
	isNew := before == nil && (!hadKubelet || m.Exists(BundledUnitFile))
	if carries && (isNew || err != nil) {
		return Bundled(), nil //nolint:nilerr // A host with no runtime is what the bundled one is for.
	}
	return host, err
}
