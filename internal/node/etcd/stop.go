package etcd

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/record"
)

// Runner returns the unit that keeps a node's etcd running: its own, or the kubelet's.
func Runner(node *record.Node) string {
	if server, _ := node.Server(component.Etcd); server.Unit != "" {
		return server.Unit
	}
	kubelet, _ := node.Server(component.Kubelet)
	return kubelet.Unit
}

// CheckRunner refuses to stop an etcd that could not be started again.
func CheckRunner(unit machine.Unit) error {
	if unit.Masked {
		return fmt.Errorf("etcd must stop for a snapshot, and %[1]s, which starts it again, is masked; "+
			"run `systemctl unmask %[1]s`", unit.Name)
	}
	return nil
}

// Stop returns the actions that stop some of a node's servers, etcd last. Workloads go on running.
// To stop a pod, the kubelet must be among the units.
func Stop(node *record.Node, units, pods []string) (actions []machine.Action) {
	if len(units) > 0 {
		actions = append(actions, machine.Systemctl{Verb: "stop", Units: units})
	}
	if clients := slices.DeleteFunc(slices.Clone(pods), func(name string) bool { return name == component.Etcd }); len(clients) > 0 {
		actions = append(actions, removePods{node, clients})
	}
	if slices.Contains(pods, component.Etcd) {
		actions = append(actions, removePods{node, []string{component.Etcd}})
	}
	return actions
}

type removePods struct {
	node  *record.Node
	names []string
}

func (a removePods) String() string { return "stop the pods " + strings.Join(a.names, " ") }

func (a removePods) Do(ctx context.Context, m *machine.Machine) error {
	runtime := a.node.Runtime().On(m)
	// At boot the runtime may be yet to answer.
	const answerLimit = time.Minute
	var all, ours []machine.Pod
	if err := m.Poll(ctx, answerLimit, func(ctx context.Context) (err error) {
		all, err = runtime.Pods(ctx)
		return err
	}); err != nil {
		return fmt.Errorf("%w; start %s", err, a.node.Runtime().Unit())
	}
	for _, name := range a.names {
		ours = append(ours, a.node.PodsOf(all, name)...)
	}
	return runtime.RemovePods(ctx, ours)
}
