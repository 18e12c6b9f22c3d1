package setup

import (
	"context"
	"errors"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/encryption"
	"hyperpack/internal/node/auth/rotation"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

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

// planKey gives the API server the key for Secrets, and lets it write with it once every control plane can read that.
func planKey(w *want, seen encryption.Found) ([]machine.Action, error) {
	actions, err := seen.PlanKey(w.Plan.Secrets, w.Slot.Release.FIPS != "")
	// The other control planes may derive the key from another service-account key than this one.
	if stage := rotation.Stage(w.Rotation.Stage); len(actions) > 0 && stage.Reached(rotation.Sign) && (stage != rotation.Drop || w.rotates()) {
		return nil, errors.New("KUBE_ENCRYPT_SECRETS cannot change during a rotation; put it back as it was, and wait with `hyperkube node rotate`")
	}
	return owningTheirFiles(actions), err
}
