package setup

import (
	"cmp"
	"context"
	"fmt"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/auth/rotation"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

func (w *want) rotates() bool { return w.Rotation.InTurn() }

// takeTurn notes what a rotation wants of this node now, for the dry run to find.
func (d *drift) takeTurn(ctx context.Context) error {
	if d.node == nil || d.want.Profile.ByKubeadm {
		return nil
	}
	return kube.As(d.machine, d.kubeconfig(), func(client *kube.Client) error {
		err := rotation.TakeTurn(ctx, d.machine, client, d.node, d.want.Profile.ControlPlane)
		if err == nil {
			d.want.Rotation, err = state.RotationFile.Read(d.machine)
		}
		return err
	})
}

func observeRotation(_ context.Context, m *machine.Machine, _ *want) (state.Rotation, error) {
	return state.RotationFile.Read(m)
}

// planNewKeys writes the files of a rotation's stage. The later phases renew and restart what follows from them.
func planNewKeys(_ *want, turn state.Rotation) ([]machine.Action, error) {
	if turn.Pending == nil {
		return nil, nil
	}
	apply := rotation.Apply(turn)
	return []machine.Action{own{Files: apply.Writes(), Restart: turn.Pending.Restart}, apply}, nil
}

// signingCA is the text of component.SigningCAFile as it is, and as it should be.
type signingCA struct{ stored, wanted string }

func observeSigningCA(_ context.Context, m *machine.Machine, _ *want) (signingCA, error) {
	seen := signingCA{stored: m.Text(component.SigningCAFile)}
	if bundle := pki.Certificates(m.Text(component.CAFile)); len(bundle) > 1 {
		seen.wanted = pki.Encode(bundle[0])
	}
	return seen, nil
}

// planSigningCA keeps that file for as long as the controller manager needs it.
func planSigningCA(_ *want, seen signingCA) ([]machine.Action, error) {
	switch seen.wanted {
	case seen.stored:
		return nil, nil
	case "":
		return []machine.Action{machine.RemoveFile{Path: component.SigningCAFile}, disown{Files: []string{component.SigningCAFile}}}, nil
	}
	return owningTheirFiles([]machine.Action{machine.WriteFile{Path: component.SigningCAFile, Data: seen.wanted, Mode: 0o644}}), nil
}

// planRotationDone lets the rotation go on, once this node works with its new files.
func planRotationDone(w *want, turn state.Rotation) ([]machine.Action, error) {
	// The second is for a turn that was taken while this run was under way.
	if !turn.InTurn() || turn.Stage != w.Rotation.Stage || turn.Pending != nil && w.waited() {
		return nil, nil
	}
	text := fmt.Sprintf("finish the stage %q of the rotation %s", turn.Stage, turn.ID)
	return []machine.Action{machine.Step(text, func(ctx context.Context, m *machine.Machine) error {
		if turn.RestartMonitor {
			// In one step, since a monitor that stayed stopped would never start the reconciler again.
			if err := m.Units.Do(ctx, "restart", "--no-block", installtree.MonitorUnit); err != nil {
				return err
			}
		}
		return w.await(ctx, m, func(ctx context.Context) error {
			if err := w.worksWithNewKeys(ctx, m, turn); err != nil {
				return err
			}
			return kube.As(m, component.KubeletKubeconfig, func(client *kube.Client) error {
				return rotation.Answer(ctx, m, client, w.Node.Name, turn)
			})
		})
	})}, nil
}

func (w *want) worksWithNewKeys(ctx context.Context, m *machine.Machine, turn state.Rotation) error {
	if owned, err := state.ReadOwned(m); err != nil {
		return err
	} else if len(owned.Restart) > 0 {
		return machine.Permanent(fmt.Errorf("%s is masked, and still runs with the old keys; unmask it", owned.Restart[0]))
	}
	for _, server := range w.Node.Servers {
		if err := health.Probe(ctx, m, server.Ready); err != nil {
			return fmt.Errorf("%s: %w", server.Name, err)
		}
	}
	kubelet, _ := w.Plan.Server(component.Kubelet)
	if render.RequestsCertificate(kubelet.Flags) {
		if err := w.hasServingCertificate(ctx, m); err != nil {
			return err
		}
	}
	dir, _ := kubelet.Flags.Lookup("root-dir")
	return rotation.CheckPodsTokens(m, cmp.Or(dir, "/var/lib/kubelet"), turn.RetiredKeyIDs)
}
