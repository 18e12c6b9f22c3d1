package state

import (
	"hyperpack/internal/model/bundled"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
)

// Runtime returns the runtime that this machine was set up with, or else the one that it would be.
func Runtime(m *machine.Machine) (cri.Runtime, error) {
	return RuntimeWith(m, m.Exists("/"+installtree.DataDir+"/"+bundled.ArchiveName))
}

// RuntimeWith is Runtime for a release that need not be installed yet, and that carries a runtime or does not.
func RuntimeWith(m *machine.Machine, carries bool) (cri.Runtime, error) {
	if node, err := Read(m); err == nil {
		return node.Runtime(), nil
	}
	if env, err := kubeenv.Read(m.Path(component.KubeEnvFile)); err == nil && env.RuntimeEndpoint != "" {
		return cri.At(env.RuntimeEndpoint), nil
	}
	return DefaultRuntime(m, nil, carries)
}

// DefaultRuntime returns the runtime of a node whose kube-env names none. A node keeps the one that its
// kubelet has had, since its pods are there. A new one takes the release's, if that carries one.
func DefaultRuntime(m *machine.Machine, before *Node, carries bool) (cri.Runtime, error) {
	hadKubelet := m.Exists(component.KubeletKubeconfig)
	if before != nil && (hadKubelet || before.Runtime().IsBundled()) {
		return before.Runtime(), nil
	}
	host, err := cri.Detect(m)
	// Set-up writes the unit before the kubelet's credentials, and both before the record.
	isNew := before == nil && (!hadKubelet || m.Exists(cri.BundledUnitFile))
	if carries && (isNew || err != nil) {
		return cri.Bundled(), nil //nolint:nilerr // A host with no runtime is what the carried one is for.
	}
	return host, err
}
