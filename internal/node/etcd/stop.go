package etcd

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

// Runner returns the unit that keeps a node's etcd running: its own, or the kubelet's.
func Runner(node *state.Node) string {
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

// Stop returns the actions that stop some of a node's servers. Workloads go on running. To stop a pod, the
// kubelet must be among the units.
//
// The API server goes after its clients, so that it serves for longer and has few watches to end. etcd goes
// after that: stopped together, etcd waits for its client, which then waits for etcd until it is killed.
func Stop(node *state.Node, units, pods []string) (actions []machine.Action) {
	const waves = 3
	outside := func(wave int) func(string) bool {
		return func(name string) bool {
			return wave != 1+slices.Index([]string{component.APIServer, component.Etcd}, strings.TrimSuffix(name, ".service"))
		}
	}
	for wave := range waves {
		if units := slices.DeleteFunc(slices.Clone(units), outside(wave)); len(units) > 0 {
			actions = append(actions, machine.Systemctl{Verb: "stop", Units: units})
		}
		if pods := slices.DeleteFunc(slices.Clone(pods), outside(wave)); len(pods) > 0 {
			actions = append(actions, machine.Step("stop the pods "+strings.Join(pods, " "), func(ctx context.Context, m *machine.Machine) error {
				return removePods(ctx, m, node, pods)
			}))
		}
	}
	return actions
}

func removePods(ctx context.Context, m *machine.Machine, node *state.Node, names []string) error {
	runtime := cri.Of(node).On(m)
	// At boot the runtime may not answer yet.
	const answerLimit = time.Minute
	var all, ours []machine.Pod
	if err := m.Poll(ctx, answerLimit, func(ctx context.Context) (err error) {
		all, err = runtime.Pods(ctx)
		return err
	}); err != nil {
		return fmt.Errorf("%w; start %s", err, cri.Of(node).Unit())
	}
	for _, name := range names {
		ours = append(ours, node.PodsOf(all, name)...)
	}
	return runtime.RemovePods(ctx, ours)
}
