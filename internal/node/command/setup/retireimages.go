package setup

import (
	"context"
	"fmt"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/images"
)

// retireImagesPhase deletes the images that neither this release nor the one before has.
func retireImagesPhase() phase { return newPhase("retire images", observeRetired, planRetired) }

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

func planRetired(w *want, retired []string) ([]machine.Action, error) {
	if len(retired) == 0 {
		return nil, nil
	}
	return []machine.Action{retireImages{cri.Of(w.Node), w.archives(), len(retired)}}, nil
}

type retireImages struct {
	Runtime cri.Runtime
	Current []images.Archive
	Count   int
}

func (a retireImages) String() string {
	return fmt.Sprintf("delete %d image names of earlier releases", a.Count)
}

func (a retireImages) Do(ctx context.Context, m *machine.Machine) error {
	loader, err := images.NewLoader(m, a.Runtime)
	if err != nil {
		return err
	}
	return loader.Retire(ctx, a.Current)
}
