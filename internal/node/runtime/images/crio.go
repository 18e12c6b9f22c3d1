package images

import (
	"context"
	"maps"
	"slices"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/runtimeconfig"
	"hyperpack/internal/node/state"
)

// crioStore is the store that CRI-O shares with podman. Its pins are a list in CRI-O's settings.
type crioStore struct{ engine }

func (c crioStore) pin(ctx context.Context, archive Archive) error {
	return changeCRIOPins(ctx, c.m, func(pins pins) {
		for _, name := range fullNames(archive.Images) {
			pins[name] = archive.ofRelease || pins[name]
		}
	})
}

func (c crioStore) pins(context.Context) (pins, error) {
	return state.CRIOPinsFile.Read(c.m)
}

func (c crioStore) unpin(ctx context.Context, names []string) error {
	return changeCRIOPins(ctx, c.m, func(pins pins) {
		for _, name := range names {
			delete(pins, name)
		}
	})
}

func (c crioStore) disown(ctx context.Context, names []string) error {
	return changeCRIOPins(ctx, c.m, func(pins pins) {
		for _, name := range names {
			pins[name] = false
		}
	})
}

func (c crioStore) remove(ctx context.Context, names []string) error {
	if err := c.engine.remove(ctx, names); err != nil {
		return err
	}
	return c.unpin(ctx, names)
}

func changeCRIOPins(ctx context.Context, m *machine.Machine, change func(pins)) error {
	stored, err := state.CRIOPinsFile.Read(m)
	if err != nil {
		return err
	}
	pins := pins{}
	maps.Copy(pins, stored)
	change(pins)
	if err := state.CRIOPinsFile.Write(m, pins); err != nil {
		return err
	}
	return m.Apply(ctx, runtimeconfig.CRIOPins(slices.Sorted(maps.Keys(pins))))
}
