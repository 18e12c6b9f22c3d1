package runtimeconfig

import (
	"context"

	"github.com/pelletier/go-toml/v2"

	"hyperpack/internal/node/machine"
)

const (
	crioPinsFile    = "/etc/crio/crio.conf.d/10-hyperkube-pins.conf"
	crioSandboxFile = "/etc/crio/crio.conf.d/10-hyperkube-sandbox.conf"
	crioUnit        = "crio.service"
)

type crioImage struct {
	PinnedImages []string `toml:"pinned_images,omitempty"`
	PauseImage   string   `toml:"pause_image,omitempty"`
}

type crioFile struct {
	CRIO struct {
		Image   crioImage `toml:"image"`
		Network struct {
			Dir        string   `toml:"network_dir"`
			PluginDirs []string `toml:"plugin_dirs"`
		} `toml:"network,omitempty"`
	} `toml:"crio"`
}

func crioSettings(ctx context.Context, m *machine.Machine) (Settings, error) {
	var file crioFile
	output, err := m.Run(ctx, "crio", "config")
	if err == nil {
		err = toml.Unmarshal([]byte(output), &file)
	}
	network := file.CRIO.Network
	return Settings{Sandbox: file.CRIO.Image.PauseImage, CNIBinDirs: network.PluginDirs, CNIConfDir: network.Dir}, err
}

// CRIOPins returns the action that makes these the images that are pinned in CRI-O.
func CRIOPins(names []string) machine.Action {
	return crioDropIn{crioPinsFile, crioImage{PinnedImages: names}}
}

// crioDropIn writes a file of settings, and has a running CRI-O read it.
type crioDropIn struct {
	path  string
	image crioImage
}

func (a crioDropIn) String() string { return "write " + a.path }

func (a crioDropIn) Do(ctx context.Context, m *machine.Machine) error {
	var file crioFile
	file.CRIO.Image = a.image
	data, err := toml.Marshal(file)
	if err != nil {
		return err
	}
	if changed, err := m.WriteFile(a.path, data, 0o644); err != nil || !changed || !m.HasSystemd() {
		return err
	}
	if unit, err := m.Units.Show(ctx, crioUnit); err != nil || !unit.Running() {
		return err
	}
	return m.Units.Do(ctx, "reload", crioUnit)
}
