package images

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
)

// pins says of each pinned name, in its full form, whether a release pinned it.
type pins map[string]bool

// lacks returns the archive's names that are not pinned as they should be.
func (p pins) lacks(archive Archive) (names []string) {
	for _, tag := range tagsOf(archive.Images) {
		if ofRelease, pinned := p[fullName(tag)]; !pinned || archive.ofRelease && !ofRelease {
			names = append(names, fullName(tag))
		}
	}
	return names
}

// Loaded reports whether the runtime holds and pins all of the archives' images. It changes nothing.
func (l *Loader) Loaded(ctx context.Context, archives []Archive) (loaded bool, err error) {
	err = l.watch(ctx, func(ctx context.Context, _ *meter) error {
		missing, err := l.Missing(ctx, archives)
		if err != nil || len(missing) > 0 {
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

// Retired returns the names that a release pinned and that these archives do not hold.
func (l *Loader) Retired(ctx context.Context, current []Archive) (names []string, err error) {
	err = l.watch(ctx, func(ctx context.Context, _ *meter) error {
		pinned, err := l.store.pins(ctx)
		names = slices.DeleteFunc(slices.Sorted(maps.Keys(pinned)), func(name string) bool {
			return !pinned[name] || Holds(current, name)
		})
		return err
	})
	return names, err
}

// Retire unpins what earlier releases loaded and these archives do not hold, so that the kubelet
// may collect it. Images from the operator's own archives stay pinned.
func (l *Loader) Retire(ctx context.Context, current []Archive) error {
	retired, err := l.Retired(ctx, current)
	if err != nil || len(retired) == 0 {
		return err
	}
	err = l.watch(ctx, func(ctx context.Context, _ *meter) error { return l.store.unpin(ctx, retired) })
	if err == nil {
		l.m.Notef("unpinned %d retired image names", len(retired))
	}
	return err
}

// Unpinning says what became of a name.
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
		return l.store.unpin(ctx, chosen)
	})
	return results, err
}
