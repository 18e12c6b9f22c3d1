package setup

import (
	"context"
	"fmt"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/images"
)

func observeRetired(ctx context.Context, m *machine.Machine, w *want) (retired []string, err error) {
	loader, err := images.NewLoader(m, cri.Of(w.Node))
	if err != nil {
		return nil, err
	}
	// A runtime that does not answer keeps its pins until the next run.
	if _, err := cri.Of(w.Node).Ask(ctx, m); err == nil {
		retired, _ = loader.Retired(ctx, w.archives())
	}
	return retired, nil
}

// planRetired deletes the images that neither this release nor the one before has.
func planRetired(w *want, retired []string) ([]machine.Action, error) {
	if len(retired) == 0 {
		return nil, nil
	}
	text := fmt.Sprintf("delete %d image names of earlier releases", len(retired))
	return []machine.Action{w.loaderStep(text, func(ctx context.Context, loader *images.Loader) error { return loader.Retire(ctx, w.archives()) })}, nil
}

// loaderStep returns an action on the images of the node's runtime.
func (w *want) loaderStep(text string, do func(context.Context, *images.Loader) error) machine.Action {
	return machine.Step(text, func(ctx context.Context, m *machine.Machine) error {
		loader, err := images.NewLoader(m, cri.Of(w.Node))
		if err != nil {
			return err
		}
		return do(ctx, loader)
	})
}
