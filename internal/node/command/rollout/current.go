package rollout

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"hyperpack/internal/lib/tempfile"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// currentStep makes a bundle of this node's release. No vendor has signed that file, so this node vouches for it, as it
// does for the keys that it sends. The caller closes the file.
func currentStep(ctx context.Context, m *machine.Machine) (step bundle.Step, _ error) {
	policy, _, err := cmdutil.OwnPolicy(m)
	if err != nil {
		return step, err
	}
	store, err := installed.Open(m.Root)
	if err != nil {
		return step, err
	}
	defer store.Close()
	slot, err := store.Current()
	if err != nil {
		return step, err
	}
	space, err := m.Space(state.Dir)
	if err := errors.Join(err, checkRoom(space.Free, slot.Size())); err != nil {
		return step, err
	}
	file, err := tempfile.File(m.Path(state.Dir))
	if err != nil {
		return step, err
	}
	m.Notef("packing %s", slot.Release.Name())
	hash := sha256.New()
	if err := store.Export(ctx, slot, io.MultiWriter(file, hash)); err != nil {
		return step, errors.Join(err, file.Close())
	}
	opened := bundle.Opened{Bundle: &bundle.Bundle{Description: slot.Description}, File: file, SHA256: fmt.Sprintf("%x", hash.Sum(nil))}
	return bundle.Step{Files: []bundle.Opened{opened}, Policy: policy.Taking(opened.SHA256), Next: policy}, nil
}
