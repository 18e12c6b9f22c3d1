package images

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

// pins says of each pinned name, in its full form, whether a release pinned it.
type pins map[string]bool

// lacks returns the archive's names that are not pinned as they should be.
func (p pins) lacks(archive Archive) []string {
	return slices.DeleteFunc(fullNames(archive.Images), func(name string) bool {
		ofRelease, pinned := p[name]
		return pinned && (ofRelease || !archive.ofRelease)
	})
}

// Loaded reports whether the runtime holds and pins all of the archives' images. It changes nothing.
func (l *Loader) Loaded(ctx context.Context, archives []Archive) (loaded bool, err error) {
	err = l.watch(ctx, func(ctx context.Context, _ *meter) error {
		if missing, err := l.Missing(ctx, archives); err != nil || len(missing) > 0 {
			return err
		}
		pinned, err := l.store.pins(ctx)
		unpinned := slices.ContainsFunc(archives, func(archive Archive) bool { return len(pinned.lacks(archive)) > 0 })
		// Docker has no pins.
		loaded = err == nil && (!unpinned || l.runtime.Name == cri.Docker)
		return err
	})
	return loaded, err
}

// Unpinning says whether a name was unpinned.
type Unpinning struct {
	Name string `json:"name"`
	// Unpinned is false if the name was not pinned.
	Unpinned bool `json:"unpinned"`
}

// Unpin lets the kubelet collect the operator's images of these names. It refuses a release's.
func (l *Loader) Unpin(ctx context.Context, names []string) (results []Unpinning, err error) {
	held, err := l.m.WaitForLock(ctx, machine.ImagesLock)
	if err != nil {
		return nil, err
	}
	defer held.Close()
	err = l.watch(ctx, func(ctx context.Context, _ *meter) error {
		pinned, err := l.store.pins(ctx)
		if err != nil {
			return err
		}
		var chosen []string
		for _, name := range names {
			ofRelease, isPinned := pinned[fullName(name)]
			if ofRelease {
				return fmt.Errorf("%s belongs to the release, which keeps it pinned until a later one drops it", name)
			}
			if results = append(results, Unpinning{fullName(name), isPinned}); isPinned {
				chosen = append(chosen, fullName(name))
			}
		}
		return errors.Join(l.store.unpin(ctx, chosen), state.ImagesFile.Update(l.m, func(record state.Images) state.Images {
			record.Operator = slices.DeleteFunc(record.Operator, func(name string) bool { return slices.Contains(chosen, name) })
			return record
		}))
	})
	return results, err
}
