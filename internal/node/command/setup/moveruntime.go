package setup

import (
	"context"
	"errors"
	"fmt"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/bundledruntime"
	"hyperpack/internal/node/runtime/cri"
)

type moveSeen struct {
	// Left is the runtime that the node leaves, if it does, and Listens says that its socket is there.
	Left                cri.Runtime
	Listens, HasKubelet bool
	LosesIptables       bool
	Teardown            []machine.Action
}

func (w *want) movesRuntime() bool {
	return w.Before != nil && cri.Of(w.Before).IsBundled() != cri.Of(w.Node).IsBundled()
}

func observeMove(_ context.Context, m *machine.Machine, w *want) (seen moveSeen, err error) {
	if w.movesRuntime() {
		seen.Left = cri.Of(w.Before)
		seen.Listens, seen.HasKubelet = m.Exists(seen.Left.Endpoint.Socket()), m.Exists(component.KubeletKubeconfig)
		seen.LosesIptables = seen.Left.IsBundled() && !bundledruntime.HostHas(m, "iptables")
	}
	if !cri.Of(w.Node).IsBundled() {
		seen.Teardown = bundledruntime.Teardown(m)
	}
	return seen, nil
}

// planMove takes a node off the bundled runtime, or off the host's, when its kube-env names the other.
func planMove(w *want, seen moveSeen) (actions []machine.Action, err error) {
	if seen.HasKubelet && w.Profile.ByKubeadm {
		return nil, fmt.Errorf("kubeadm gave this kubelet the runtime at %s; take CONTAINER_RUNTIME_ENDPOINT back, "+
			"or run `hyperkube node reset` and join again", seen.Left.Endpoint)
	}
	if seen.LosesIptables {
		return nil, errors.New("the node's iptables would go with the bundled runtime, and the host has none; install iptables")
	}
	if seen.HasKubelet && seen.Listens {
		actions = []machine.Action{
			machine.Note("moving the node's pods from " + seen.Left.Unit() + " to " + cri.Of(w.Node).Unit()),
			machine.Systemctl{Verb: "stop", Units: []string{component.Kubelet + ".service"}},
			// They would otherwise keep their ports and volumes from their successors.
			machine.Step("remove every pod from "+seen.Left.Unit(), seen.Left.RemoveEveryPod),
		}
	}
	return append(actions, seen.Teardown...), nil
}
