package setup

import (
	"context"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/encryption"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// keyPhase gives the API server the key for Secrets, and lets it write with it once every control plane can read that.
func keyPhase() phase { return newPhase("key", observeKey, planKey) }

func inspectSecrets(m *machine.Machine, w *want) (seen encryption.Found, err error) {
	seen, err = encryption.Inspect(m)
	seen.Alone = w.Node.RunsEtcd() && w.Member == nil
	return seen, err
}

func observeKey(ctx context.Context, m *machine.Machine, w *want) (seen encryption.Found, err error) {
	server, runs := w.Plan.Server(component.APIServer)
	if !runs || w.Plan.Secrets == render.NoKey && server.Flags.Has(render.EncryptionFlag) {
		return seen, nil
	}
	if seen, err = inspectSecrets(m, w); w.Before == nil {
		// An earlier release's reset leaves it behind.
		seen.Recorded = ""
	}
	if w.Plan.Secrets == render.Encrypt && !seen.Encrypts && !seen.Alone {
		glanceAsAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) error { return seen.Ask(ctx, admin, w.Node.Name) })
	}
	return seen, err
}

func planKey(w *want, seen encryption.Found) ([]machine.Action, error) {
	actions, err := seen.PlanKey(w.Plan.Secrets, w.Slot.Release.FIPS != "")
	return owningTheirFiles(actions), err
}

// secretsPhase rewrites the Secrets that were stored otherwise, and tells the other control planes how this one stands.
func secretsPhase() phase { return newPhase("secrets", observeSecrets, planSecrets) }

func observeSecrets(ctx context.Context, m *machine.Machine, w *want) (seen encryption.Found, err error) {
	if w.Plan.Secrets == render.NoKey {
		return seen, nil
	}
	if seen, err = inspectSecrets(m, w); err != nil {
		return seen, err
	}
	ask := func(ctx context.Context, admin *kube.Client) error { return seen.Ask(ctx, admin, w.Node.Name) }
	if !w.DryRun {
		err = asAdmin(ctx, m, w.Node, w.Timeout, ask)
		return seen, err
	}
	glanceAsAdmin(ctx, m, ask)
	if w.willWrite(component.EncryptionFile) {
		seen.Encrypts = seen.WillEncrypt(w.Plan.Secrets)
	}
	return seen, nil
}

func planSecrets(w *want, seen encryption.Found) (actions []machine.Action, err error) {
	if w.Plan.Secrets == render.NoKey {
		return nil, nil
	}
	step := seen.Next(w.Plan.Secrets)
	if step.Rewrite {
		actions = append(actions, rewriteSecrets{w.Timeout})
	}
	if seen.Recorded != step.Stage {
		actions = append(actions, owningTheirFiles([]machine.Action{encryption.Record(step.Stage)})...)
	}
	if seen.Own != step.Stage {
		actions = append(actions, labelNode{pki.SuperAdminKubeconfig, encryption.Label, string(step.Stage), w.Node, w.Timeout})
	}
	if step.Advice != "" {
		actions = append(actions, machine.Warning("the change to how Secrets are stored is not finished: "+step.Advice))
	}
	return actions, nil
}

type rewriteSecrets struct{ limit time.Duration }

func (rewriteSecrets) String() string { return "store every Secret anew" }

func (a rewriteSecrets) Do(ctx context.Context, m *machine.Machine) error {
	return kube.As(m, pki.SuperAdminKubeconfig, func(admin *kube.Client) error { return encryption.Rewrite(ctx, m, admin, a.limit) })
}
