package setup

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"hyperpack/internal/model/bundled"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/bundledruntime"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/images"
)

// bundledPhase leaves the release's own runtime running, on a node that is to use it.
func bundledPhase() phase { return newPhase("carried", observeBundled, planBundled) }

func observeBundled(ctx context.Context, m *machine.Machine, w *want) (seen bundledruntime.Seen, err error) {
	if !cri.Of(w.Node).IsBundled() {
		return seen, nil
	}
	return bundledruntime.Observe(ctx, m)
}

func planBundled(w *want, seen bundledruntime.Seen) ([]machine.Action, error) {
	if !cri.Of(w.Node).IsBundled() {
		return nil, nil
	}
	platform := w.Slot.Platform()
	if platform.Runtime == nil {
		// A package or a system extension took it away. The one that is in place goes on, and preflight has said so.
		return nil, nil
	}
	return bundledruntime.Plan(seen, bundledruntime.Spec{
		Runtime: platform.Runtime, Archive: filepath.Join(w.Slot.Dir, bundled.ArchiveName),
		Sandbox: images.SandboxName(w.Slot.Release, platform), Cgroupfs: w.choosesCgroupfs(),
		Proxy: w.Plan.ProxyEnvironment(), Mirrors: w.Env.RegistryMirrors,
	})
}

// movePhase takes a node off the bundled runtime, or off the host's, when its kube-env names the other.
func movePhase() phase { return newPhase("move", observeMove, planMove) }

type moveSeen struct {
	// Left is the runtime that the node leaves, if it does, and Listens says that its socket is there.
	Left                cri.Runtime
	Listens, HasKubelet bool
	LosesIptables       bool
	Teardown            []machine.Action
}

func observeMove(_ context.Context, m *machine.Machine, w *want) (seen moveSeen, err error) {
	if w.Before != nil && cri.Of(w.Before).IsBundled() != cri.Of(w.Node).IsBundled() {
		seen.Left = cri.Of(w.Before)
		seen.Listens, seen.HasKubelet = m.Exists(seen.Left.Endpoint.Socket()), m.Exists(component.KubeletKubeconfig)
		seen.LosesIptables = seen.Left.IsBundled() && !bundledruntime.HostHas(m, "iptables")
	}
	if !cri.Of(w.Node).IsBundled() {
		seen.Teardown = bundledruntime.Teardown(m)
	}
	return seen, nil
}

func planMove(w *want, seen moveSeen) (actions []machine.Action, err error) {
	if seen.HasKubelet && w.isKubeadms() {
		return nil, fmt.Errorf("kubeadm gave this kubelet the runtime at %s; take CONTAINER_RUNTIME_ENDPOINT back, "+
			"or run `hyperkube node reset` and join again", seen.Left.Endpoint)
	}
	if seen.LosesIptables {
		return nil, errors.New("the node's iptables would go with the bundled runtime, and the host has none; install iptables")
	}
	if seen.HasKubelet && seen.Listens {
		actions = []machine.Action{
			machine.Note("moving the node's pods from " + seen.Left.Unit() + " to " + cri.Of(w.Node).Unit()),
			machine.Systemctl{Verb: "stop", Units: []string{component.Kubelet + ".service"}}, emptyRuntime{seen.Left},
		}
	}
	return append(actions, seen.Teardown...), nil
}

// emptyRuntime removes the pods that would otherwise keep their ports and volumes from their successors.
type emptyRuntime struct{ runtime cri.Runtime }

func (a emptyRuntime) String() string { return "remove every pod from " + a.runtime.Unit() }

func (a emptyRuntime) Do(ctx context.Context, m *machine.Machine) error {
	return a.runtime.RemoveEveryPod(ctx, m)
}
