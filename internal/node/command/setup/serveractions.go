package setup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

// recordNode stores the node's record.
type recordNode struct{ node *state.Node }

func (recordNode) String() string { return "record the node" }

func (a recordNode) Do(_ context.Context, m *machine.Machine) error { return a.node.Write(m) }

// removePods has the kubelet start these pods anew.
type removePods struct {
	runtime cri.Runtime
	pods    []machine.Pod
}

func (a removePods) String() string {
	var names []string
	for _, pod := range a.pods {
		names = append(names, pod.Name)
	}
	return "restart the pods " + strings.Join(state.Union(names), " ")
}

func (a removePods) Do(ctx context.Context, m *machine.Machine) error {
	return a.runtime.On(m).RemovePods(ctx, a.pods)
}

// endPods returns when the static pods of these components, whose manifests are gone, are gone too.
func (w *want) endPods(names []string) machine.Action {
	return machine.Step("stop the pods of "+strings.Join(names, " "), func(ctx context.Context, m *machine.Machine) error {
		runtime := cri.Of(w.Node).On(m)
		// Removed until none is left, since the kubelet may start one again before it sees its manifest go.
		return m.Poll(ctx, w.Timeout, func(try context.Context) error {
			all, err := runtime.Pods(try)
			var left []machine.Pod
			for _, name := range names {
				left = slices.Concat(left, w.Node.PodsOf(all, name))
			}
			if err != nil || len(left) == 0 {
				return err
			}
			return errors.Join(fmt.Errorf("the old static pod %s does not stop", left[0].Name), runtime.RemovePods(ctx, left))
		})
	})
}

// awaitServer returns when one of the node's servers is ready.
func (w *want) awaitServer(name string) machine.Action {
	return machine.Step("", func(ctx context.Context, m *machine.Machine) error {
		server, _ := w.Node.Server(name)
		m.Notef("waiting for %s", name)
		return w.await(ctx, m, func(ctx context.Context) error { return health.Probe(ctx, m, server.Ready) })
	})
}
