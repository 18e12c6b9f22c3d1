package setup

import (
	"context"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/encryption"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

func observeSecrets(ctx context.Context, m *machine.Machine, w *want) (seen encryption.Found, err error) {
	if w.Plan.Secrets == render.NoKey {
		return seen, nil
	}
	if seen, err = inspectSecrets(m, w); err != nil {
		return seen, err
	}
	err = w.readAsAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) error { return seen.Ask(ctx, admin, w.Node.Name) })
	if w.willWrite(component.EncryptionFile) && w.Rotation.Pending == nil {
		seen.Encrypts = seen.WillEncrypt(w.Plan.Secrets)
	}
	return seen, err
}

// planSecrets rewrites the Secrets that were stored otherwise, and tells the other control planes how this one stands.
func planSecrets(w *want, seen encryption.Found) (actions []machine.Action, err error) {
	if w.Plan.Secrets == render.NoKey {
		return nil, nil
	}
	// A key that was lost since planKey looked must not pass for Secrets that are plain.
	if err := seen.CheckKey(); err != nil && !w.willWrite(component.EncryptionFile) {
		return nil, err
	}
	step := seen.Next(w.Plan.Secrets)
	if step.Rewrite {
		actions = append(actions, machine.Step("store every Secret anew", func(ctx context.Context, m *machine.Machine) error {
			return kube.As(m, pki.SuperAdminKubeconfig, func(admin *kube.Client) error { return encryption.Rewrite(ctx, m, admin, w.Timeout) })
		}))
	}
	if seen.Recorded != step.Stage {
		actions = append(actions, owningTheirFiles([]machine.Action{encryption.Record(step.Stage)})...)
	}
	if seen.Own != step.Stage {
		actions = append(actions, w.labelNode(pki.SuperAdminKubeconfig, encryption.Label, string(step.Stage)))
	}
	if step.Advice != "" {
		actions = append(actions, machine.Warning("the change to how Secrets are stored is not finished: "+step.Advice))
	}
	return actions, nil
}
