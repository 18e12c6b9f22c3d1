package desired

import (
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

// Profile says what kind of node this is, and what set-up is responsible for on it. Only this file reads
// KUBE_MODE. A package that may not import desired is given the field that it needs.
// The zero Profile is that of a machine that is not set up.
type Profile struct {
	ControlPlane, Worker bool
	// ModeName is KUBE_MODE, to print. Decide by the other fields.
	ModeName string
	// ByKubeadm says that the operator runs kubeadm, which makes the credentials, the control plane and kube-proxy.
	ByKubeadm bool
	// OwnsPKI says that set-up makes and renews a control plane's certificates here.
	OwnsPKI bool
	// OwnsEtcd says that set-up runs an etcd here.
	OwnsEtcd bool
	// OwnsClusterObjects says that set-up, here, makes the objects that nodes join by.
	OwnsClusterObjects bool
	// UsesBalancer says that this worker reaches the API through its local balancer.
	UsesBalancer bool
	// BundledRuntime says that the container runtime is the release's own.
	BundledRuntime bool
}

// ProfileOf returns the profile of a node's record, which set-up makes from the release and the kube-env
// that it applies. The record may be nil.
func ProfileOf(node *state.Node) Profile {
	if node == nil {
		return Profile{}
	}
	p := newProfile(node.Mode, node.ControlPlane, node.RuntimeEndpoint)
	p.OwnsEtcd = node.RunsEtcd()
	_, p.UsesBalancer = node.Server(component.Balancer)
	return p
}

// ProfileFor returns the profile that a kube-env asks for, where there is no record to go by. Give it a
// plan's Settings if there is one, since those have their defaults. It leaves UsesBalancer false.
func ProfileFor(env *kubeenv.Env) Profile {
	p := newProfile(env.Mode, env.ControlPlane, env.RuntimeEndpoint)
	p.OwnsEtcd = p.OwnsPKI && len(env.EtcdServers) == 0
	return p
}

func newProfile(mode kubeenv.Mode, controlPlane bool, runtime string) Profile {
	byKubeadm := mode == kubeenv.Kubeadm
	return Profile{
		ControlPlane: controlPlane, Worker: !controlPlane, ModeName: string(mode), ByKubeadm: byKubeadm,
		OwnsPKI: controlPlane && !byKubeadm, OwnsClusterObjects: controlPlane && !byKubeadm, BundledRuntime: cri.At(runtime).IsBundled(),
	}
}

// NewRecord starts the record of a node with these settings.
func NewRecord(settings *kubeenv.Env) *state.Node {
	return &state.Node{
		Mode: settings.Mode, ControlPlane: settings.ControlPlane, Name: settings.NodeName, RuntimeEndpoint: settings.RuntimeEndpoint,
		Reserves: true,
	}
}
