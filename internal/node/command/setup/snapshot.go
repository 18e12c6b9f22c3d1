package setup

import (
	"context"
	"errors"
	"fmt"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/preupgrade"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

type snapshotSeen struct {
	Due   bool
	Needs []etcd.Need
	// Path is where the copy goes, and Installing says that an installer has stopped the servers.
	Path       string
	Installing bool
	// Runner is the unit that keeps etcd running, and Runtime that of the container runtime.
	Runner, Runtime machine.Unit
}

func observeSnapshot(ctx context.Context, m *machine.Machine, w *want) (seen snapshotSeen, err error) {
	// Read anew, since etcd's unit notes there that it has saved the data.
	node, err := state.ReadIfAny(m)
	if err != nil || w.Before == nil || !preupgrade.Due(m, node, w.Slot.Release.Tag) {
		return seen, err
	}
	seen.Due, seen.Path, seen.Installing = true, preupgrade.Path(m, node.Tag), m.Exists(state.InterruptedMark)
	if seen.Needs, err = preupgrade.Needs(m, node); err != nil {
		return seen, err
	}
	units, err := m.ShowUnits(ctx, etcd.Runner(node), cri.Of(node).Unit())
	seen.Runner, seen.Runtime = units[etcd.Runner(node)], units[cri.Of(node).Unit()]
	return seen, err
}

// planSnapshot saves etcd's data when the release has been replaced by something that did not, such as a package.
func planSnapshot(w *want, seen snapshotSeen) ([]machine.Action, error) {
	if !seen.Due {
		return nil, nil
	}
	if err := errors.Join(etcd.CheckRunner(seen.Runner), etcd.CheckRoom(seen.Needs)); err != nil {
		return nil, fmt.Errorf("etcd's data from %s cannot be saved: %w", w.Before.Tag, err)
	}
	var actions []machine.Action
	var pods []string
	if server, _ := w.Before.Server(component.Etcd); server.Unit == "" {
		pods = []string{component.Etcd}
		if seen.Runtime.Exists && !seen.Runtime.Running() {
			actions = append(actions, machine.Systemctl{Verb: "start", Units: []string{seen.Runtime.Name}})
		}
	}
	var resume []machine.Action
	if seen.Runner.Running() || seen.Runner.On() && !seen.Installing {
		resume = []machine.Action{machine.Systemctl{Verb: "start", Flags: []string{"--no-block"}, Units: []string{seen.Runner.Name}}}
	}
	// It is one action, so that etcd runs again whatever fails, here or in a later phase.
	return append(actions, machine.Step("stop etcd, and save its data in "+seen.Path, func(ctx context.Context, m *machine.Machine) error {
		err := m.Apply(ctx, etcd.Stop(w.Before, []string{seen.Runner.Name}, pods)...)
		if err == nil {
			err = preupgrade.SaveIfDue(ctx, m, w.Slot.Release.Tag)
		}
		return errors.Join(err, m.Apply(context.WithoutCancel(ctx), resume...))
	})), nil
}
