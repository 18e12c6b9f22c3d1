package setup

import (
	"context"
	"slices"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

const busy = "an install, a set-up, a restore or a reset is at work"

// reasonToRest returns why the reconciler must leave the node alone for now, or "".
func reasonToRest(ctx context.Context, m *machine.Machine) (string, error) {
	if desired.IsBusy(m) || isInterrupted(m) || state.RestoringFile.Exists(m) {
		return busy, nil
	}
	node, err := state.Read(m)
	if err != nil {
		return "", err
	}
	slot, err := installed.InUse(m)
	if err != nil {
		return "", err
	}
	applied, err := state.ReadApplied(m)
	if err != nil {
		return "", err
	}
	member, err := state.MemberFile.Read(m)
	switch {
	case err != nil:
		return "", err
	case applied == nil, node.Tag != slot.Release.Tag, node.Binary != slot.Platform().BinarySHA256:
		return "the installed release has not set this node up yet; run `hyperkube node configure`", nil
	case member != nil && member.Stage != state.Voting:
		return "this control plane is joining or leaving its cluster", nil
	case desired.ProfileOf(node).ByKubeadm && !m.Exists(component.KubeletKubeconfig):
		return "kubeadm has not registered this node yet", nil
	}
	return unitsAtRest(ctx, m, node)
}

// unitsAtRest looks for a sign that the operator is working on the node. A unit that has crashed is not inactive,
// and one that a killed repair has stopped is still listed for a restart.
func unitsAtRest(ctx context.Context, m *machine.Machine, node *state.Node) (string, error) {
	owned, err := state.ReadOwned(m)
	if err != nil {
		return "", err
	}
	for _, server := range node.Servers {
		if server.Unit == "" || server.Name == component.Proxy {
			continue
		}
		if unit, err := m.Units.Show(ctx, server.Unit); err != nil {
			return "", err
		} else if unit.Masked || unit.State == "inactive" && !slices.Contains(owned.Restart, server.Name) {
			return server.Unit + " is stopped or masked", nil
		}
	}
	setUp, err := m.Units.Show(ctx, installtree.ConfigureUnit)
	if err != nil {
		return "", err
	} else if setUp.Masked {
		return installtree.ConfigureUnit + " is masked", nil
	}
	if desired.ProfileOf(node).ByKubeadm {
		if unit, err := m.Units.Show(ctx, installtree.NetworkUnit); err != nil || unit.MainPID != 0 {
			return busy, err
		}
	}
	// One that hangs is the watchdog's. Only the bundled one may keep exiting for want of a file of ours.
	if runtime := cri.Of(node); machine.Briefly(ctx, func(ctx context.Context) error {
		_, err := runtime.On(m).Status(ctx)
		return err
	}) != nil {
		if unit, err := m.Units.Show(ctx, runtime.Unit()); err != nil || !runtime.IsBundled() || unit.Masked ||
			unit.State == "inactive" || unit.State == "active" {
			return runtime.Name + " does not answer", err
		}
	}
	return "", nil
}
