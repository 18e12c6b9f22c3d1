package upgrade

import (
	"context"
	"errors"

	"hyperpack/internal/node/release/bundle"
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
	if err := u.stage(ctx, seen, b); err != nil {
		return "", err
	}
	return "the images of " + b.Release.Name() + " are loaded", errors.Join(u.prepareStaged(ctx, seen.Node), u.Store.Revert())
}

func (u *Upgrader) prepareStaged(ctx context.Context, node *state.Node) error {
	next, err := u.Store.Staged()
	if err != nil {
		return err
	}
	if node != nil && node.ControlPlane {
		if _, err := u.dryRun(ctx, next); err != nil {
			return err
		}
	}
	if node != nil && node.Tag == next.Release.Tag {
		// Kubernetes' images have the names of those that run, so they must wait for the switch.
		next.Platform().Images = nil
	}
	_, err = u.loadImages(ctx, next)
	return err
}
