package images

import (
	"context"
	"maps"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"hyperpack/internal/node/machine"
)

const (
	crioPinsFile    = "/etc/crio/crio.conf.d/10-hyperkube-pins.conf"
	crioSandboxFile = "/etc/crio/crio.conf.d/10-hyperkube-sandbox.conf"
	crioPinsRecord  = machine.StateDir + "/crio-pins.json"
)

// crioStore is the store that CRI-O shares with podman. Its pins are a list in CRI-O's settings.
type crioStore struct{ engine }

// crioPins says of each pinned name whether a release pinned it.
type crioPins map[string]bool

type crioImageSettings struct {
	PinnedImages []string `toml:"pinned_images,omitempty"`
	PauseImage   string   `toml:"pause_image,omitempty"`
}

type crioSettings struct {
	CRIO struct {
		Image crioImageSettings `toml:"image"`
	} `toml:"crio"`
}

func (c crioStore) pin(ctx context.Context, archive Archive) error {
	return changeCRIOPins(ctx, c.m, func(pins crioPins) {
		for _, tag := range tagsOf(archive.Images) {
			pins[fullName(tag)] = archive.ofRelease
		}
	})
}

func (c crioStore) retire(ctx context.Context, keep []string) (retired []string, err error) {
	err = changeCRIOPins(ctx, c.m, func(pins crioPins) {
		for name, ofRelease := range pins {
			if ofRelease && !slices.ContainsFunc(keep, func(tag string) bool { return fullName(tag) == name }) {
				delete(pins, name)
				retired = append(retired, name)
			}
		}
	})
	return retired, err
}

func changeCRIOPins(ctx context.Context, m *machine.Machine, change func(crioPins)) error {
	stored, err := machine.ReadRecord[crioPins](m, crioPinsRecord)
	if err != nil {
		return err
	}
	pins := crioPins{}
	maps.Copy(pins, stored)
	change(pins)
	if err := m.WriteRecord(crioPinsRecord, pins); err != nil {
		return err
	}
	return writeCRIOSettings(ctx, m, crioPinsFile, crioImageSettings{PinnedImages: slices.Sorted(maps.Keys(pins))})
}

// writeCRIOSettings writes a drop-in, and has a running CRI-O read it.
func writeCRIOSettings(ctx context.Context, m *machine.Machine, path string, image crioImageSettings) error {
	var settings crioSettings
	settings.CRIO.Image = image
	data, err := toml.Marshal(settings)
	if err != nil {
		return err
	}
	if changed, err := m.WriteFile(path, data, 0o644); err != nil || !changed || !m.HasSystemd() {
		return err
	}
	if unit, err := m.Units.Show(ctx, "crio.service"); err != nil || !unit.Running() {
		return err
	}
	return m.Units.Do(ctx, "reload", "crio.service")
}
