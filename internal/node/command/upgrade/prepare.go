package upgrade

import (
	"context"
	"errors"

	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// Prepare is a rollout's first visit to a node. It loads a release's images, and leaves the node on its own release.
// A control plane also checks its kube-env and the site's values against the release.
func (u *Upgrader) Prepare(ctx context.Context, b *bundle.Bundle) (string, error) {
	if _, err := u.recover(ctx); err != nil {
		return "", err
	}
	seen, err := u.observe(ctx)
	if err != nil {
		return "", err
	}
	// The control plane has yet to be upgraded.
	seen.APIVersion = ""
	// The release in use needs no staging, and a delta's base may be gone by now.
	slotOf := u.Store.Current
	if !u.Store.Holds(&b.Description) {
		if err := u.stage(ctx, seen, b); err != nil {
			return "", err
		}
		slotOf = u.Store.Staged
	}
	next, err := slotOf()
	if err == nil {
		err = u.prepareSlot(ctx, seen.Node, next)
	}
	return "the images of " + b.Release.Name() + " are loaded", errors.Join(err, u.Store.Revert())
}

func (u *Upgrader) prepareSlot(ctx context.Context, node *state.Node, next *installed.Slot) error {
	if node != nil && node.ControlPlane {
		if _, err := u.dryRun(ctx, next); err != nil {
			return err
		}
	}
	if node != nil && node.Tag == next.Release.Tag {
		// Kubernetes' images have the names of those that run, so they must wait for the switch.
		next.Platform().Images = nil
	}
	_, err := u.loadImages(ctx, next)
	return err
}
