package setup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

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
type endPods struct {
	node  *state.Node
	names []string
	limit time.Duration
}

func (a endPods) String() string { return "stop the pods of " + strings.Join(a.names, " ") }

func (a endPods) Do(ctx context.Context, m *machine.Machine) error {
	runtime := cri.Of(a.node).On(m)
	// Removed until none is left, since the kubelet may start one again before it sees its manifest go.
	return m.Poll(ctx, a.limit, func(try context.Context) error {
		all, err := runtime.Pods(try)
		var left []machine.Pod
		for _, name := range a.names {
			left = slices.Concat(left, a.node.PodsOf(all, name))
		}
		if err != nil || len(left) == 0 {
			return err
		}
		return errors.Join(fmt.Errorf("the old static pod %s does not stop", left[0].Name), runtime.RemovePods(ctx, left))
	})
}

// awaitServer returns when one of the node's servers is ready.
type awaitServer struct {
	node  *state.Node
	name  string
	limit time.Duration
}

func (awaitServer) String() string { return "" }

func (a awaitServer) Do(ctx context.Context, m *machine.Machine) error {
	server, _ := a.node.Server(a.name)
	m.Notef("waiting for %s", a.name)
	return health.Await(ctx, m, a.node, a.limit, func(ctx context.Context) error { return health.Probe(ctx, m, server.Ready) })
}
