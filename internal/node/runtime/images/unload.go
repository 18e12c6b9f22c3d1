package images

import (
	"context"
	"errors"
	"maps"
	"slices"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Unload deletes every image that a release has loaded, unless the runtime or a container uses it. The operator's
// images stay, and lose the pins that loading gave them.
func (l *Loader) Unload(ctx context.Context) error {
	held, err := l.m.WaitForLock(ctx, machine.ImagesLock)
	if err != nil {
		return err
	}
	defer held.Close()
	record, err := state.ImagesFile.Read(l.m)
	if err != nil {
		return err
	}
	return l.watch(ctx, func(ctx context.Context, _ *meter) (err error) {
		found := inventory{operator: record.Operator}
		if found.pinned, err = l.store.pins(ctx); err != nil {
			return err
		}
		if found.ids, err = l.store.list(ctx); err != nil {
			return err
		}
		if found.used, err = l.used(ctx, found.ids); err != nil {
			return err
		}
		remove := found.retire(record.Loaded).remove
		unpin := slices.DeleteFunc(slices.Sorted(maps.Keys(found.pinned)), func(name string) bool {
			return slices.Contains(remove, name) || !found.pinned[name] && !slices.Contains(record.Operator, name)
		})
		return errors.Join(l.store.unpin(ctx, unpin), l.store.remove(ctx, remove))
	})
}
