package images

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// record notes whose the archives' images are, before they are loaded.
func (l *Loader) record(ctx context.Context, archives []Archive) error {
	if len(archives) == 0 {
		return nil
	}
	names := state.Union(fullNames(imagesOf(archives)))
	if !archives[0].ofRelease {
		return state.ImagesFile.Upsert(l.m, func(record state.Images) state.Images {
			record.Operator = state.Union(record.Operator, names...)
			return record
		})
	}
	pinned, err := l.store.pins(ctx)
	if err != nil {
		return err
	}
	// The installed releases may have been loaded by one that kept no record. One that is damaged must not stop its repair.
	onDisk, _, _ := l.installedImages()
	return state.ImagesFile.Upsert(l.m, func(record state.Images) state.Images {
		for _, image := range append(onDisk, imagesOf(archives)...) {
			for _, name := range fullNames([]releaseinfo.Image{image}) {
				if ofRelease, isPinned := pinned[name]; isPinned && !ofRelease && !isRecorded(record, name) {
					record.Operator = state.Union(record.Operator, name)
				}
				if loaded := (state.LoadedImage{Name: name, ID: image.ID, Digest: image.Digest}); !slices.Contains(record.Loaded, loaded) {
					record.Loaded = append(record.Loaded, loaded)
				}
			}
		}
		if !slices.Equal(record.Latest, names) {
			record.Before, record.Latest = record.Latest, names
		}
		return record
	})
}

func fullNames(images []releaseinfo.Image) (names []string) {
	for _, tag := range tagsOf(images) {
		names = append(names, fullName(tag))
	}
	return names
}

// installedImages returns the images of every release on the disk. During an install there are three.
func (l *Loader) installedImages() (images []releaseinfo.Image, hasPrevious bool, _ error) {
	store, err := installed.Open(l.m.Root)
	if err != nil {
		return nil, false, err
	}
	defer store.Close()
	for i, read := range []func() (*installed.Slot, error){store.Previous, store.Current, store.Staged} {
		if slot, err := read(); err == nil {
			images, hasPrevious = slices.Concat(images, slot.Platform().Images, slot.Platform().ExtraImages), hasPrevious || i == 0
		} else if !errors.Is(err, installed.ErrEmpty) {
			return nil, false, err
		}
	}
	return images, hasPrevious, nil
}

// kept returns the names and IDs of the images that the node keeps: those of the releases on its disk, and those that
// a rollout has just loaded for the next one.
func (l *Loader) kept(current []Archive, record state.Images) ([]string, error) {
	images, hasPrevious, err := l.installedImages()
	images = append(images, imagesOf(current)...)
	kept := append(fullNames(images), record.Latest...)
	for _, image := range images {
		kept = append(kept, image.ID)
		if image.Digest != "" {
			kept = append(kept, image.Digest)
		}
	}
	// A package or a system extension leaves no previous release on the disk.
	if !hasPrevious {
		kept = append(kept, record.Before...)
	}
	return kept, err
}

// retirement is what Retire has to do.
type retirement struct {
	// remove holds names, and then the IDs of the images that have no name left.
	remove []string
	// disown holds the pinned names that stay, but are no longer a release's.
	disown []string
	// unpin holds names that have a release's pin and are in no record. A copy of a name has that pin too, so
	// they may be the operator's, and are left to the kubelet.
	unpin []string
	// forget holds the entries that leave the record.
	forget []state.LoadedImage
}

// Retired returns the names that Retire would delete or give up. It changes nothing.
func (l *Loader) Retired(ctx context.Context, current []Archive) (names []string, err error) {
	err = l.watch(ctx, func(ctx context.Context, _ *meter) error {
		plan, err := l.planRetirement(ctx, current)
		names = slices.Concat(plan.remove, plan.disown, plan.unpin)
		return err
	})
	return names, err
}

// Retire deletes the images that releases have loaded, but for those of current and of the releases on the disk.
// It never deletes one that a container uses, or that the operator has loaded.
func (l *Loader) Retire(ctx context.Context, current []Archive) error {
	held, err := l.m.WaitForLock(ctx, machine.ImagesLock)
	if err != nil {
		return err
	}
	defer held.Close()
	return l.watch(ctx, func(ctx context.Context, _ *meter) error {
		plan, err := l.planRetirement(ctx, current)
		if err != nil {
			return err
		}
		if len(plan.remove)+len(plan.disown)+len(plan.unpin) > 0 {
			err := errors.Join(l.store.unpin(ctx, plan.unpin), l.store.disown(ctx, plan.disown), l.store.remove(ctx, plan.remove))
			if err != nil {
				// The node works all the same, and the next set-up tries again.
				l.m.Notef("warning: cannot delete the images of earlier releases: %v", err)
				return nil
			}
		}
		if len(plan.remove) > 0 {
			l.m.Notef("deleted %d image names of earlier releases", len(plan.remove))
		}
		return state.ImagesFile.Update(l.m, func(record state.Images) state.Images {
			record.Loaded = slices.DeleteFunc(record.Loaded, func(loaded state.LoadedImage) bool { return slices.Contains(plan.forget, loaded) })
			return record
		})
	})
}

func (l *Loader) planRetirement(ctx context.Context, current []Archive) (plan retirement, err error) {
	record, err := state.ImagesFile.Read(l.m)
	if err != nil {
		return plan, err
	}
	kept, keptErr := l.kept(current, record)
	pinned, err := l.store.pins(ctx)
	if err := errors.Join(keptErr, err); err != nil {
		return plan, err
	}
	var unpin []string
	for _, name := range slices.Sorted(maps.Keys(pinned)) {
		if pinned[name] && !slices.Contains(kept, name) && !isRecorded(record, name) {
			unpin = append(unpin, name)
		}
	}
	old := slices.DeleteFunc(slices.Clone(record.Loaded), func(loaded state.LoadedImage) bool {
		return slices.Contains(kept, loaded.Name) && slices.Contains(kept, loaded.ID)
	})
	if len(old) > 0 {
		found := inventory{pinned: pinned, kept: kept, operator: record.Operator}
		if found.ids, err = l.store.list(ctx); err != nil {
			return plan, err
		}
		if found.used, err = l.used(ctx, found.ids); err != nil {
			return plan, err
		}
		plan = found.retire(old)
	}
	plan.unpin = unpin
	return plan, nil
}

func isRecorded(record state.Images, name string) bool {
	return slices.ContainsFunc(record.Loaded, func(loaded state.LoadedImage) bool { return loaded.Name == name })
}

// used returns the names by which pods ask for their images, and those images' IDs.
func (l *Loader) used(ctx context.Context, ids map[string]string) ([]string, error) {
	references, err := l.runtime.On(l.m).ImagesInUse(ctx)
	// Set-up has seen to it that the sandbox image is the release's, unless the operator chose another.
	sandbox, _ := l.Sandbox(ctx)
	var used []string
	for _, reference := range append(references, sandbox) {
		if reference != "" {
			// CRI-O gives an ID without its algorithm.
			used = append(used, reference, "sha256:"+reference, fullName(reference), ids[fullName(reference)])
		}
	}
	return used, err
}

// inventory is what decides the fate of an earlier release's images.
type inventory struct {
	// ids holds the ID under each name that the runtime has, and under the ID itself.
	ids    map[string]string
	pinned pins
	// kept and used hold names and IDs.
	kept, used, operator []string
}

func (v inventory) retire(old []state.LoadedImage) (plan retirement) {
	var unnamed []string
	for _, loaded := range old {
		id := v.ids[loaded.Name]
		isOurs := id != "" && (id == loaded.ID || id == loaded.Digest)
		if !isOurs {
			id = v.ids[loaded.ID]
		}
		switch {
		case isOurs && (slices.Contains(v.kept, loaded.Name) || slices.Contains(v.used, loaded.Name)):
			continue
		case id != "" && slices.Contains(v.used, id) && !slices.Contains(v.kept, id):
			// Not every runtime tells by which name a pod asked for its image.
			continue
		case slices.Contains(v.kept, loaded.Name):
			// A later release has given the name to another image.
		case isOurs && !slices.Contains(v.operator, loaded.Name):
			plan.remove = state.Union(plan.remove, loaded.Name)
		case v.pinned[loaded.Name]:
			plan.disown = state.Union(plan.disown, loaded.Name)
		}
		if plan.forget = append(plan.forget, loaded); id != "" && v.ids[id] == id && !slices.Contains(v.kept, id) {
			unnamed = state.Union(unnamed, id)
		}
	}
	for name, id := range v.ids {
		if name != id && !strings.HasPrefix(name, "<none>") && !slices.Contains(plan.remove, name) {
			unnamed = slices.DeleteFunc(unnamed, func(other string) bool { return other == id })
		}
	}
	plan.remove = append(plan.remove, unnamed...)
	return plan
}
