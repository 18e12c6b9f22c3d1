package podnet

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

// Plugins are the programs that the network needs.
var Plugins = []string{"bridge", "host-local", "loopback", "portmap"}

// PluginDirs are where upstream, Debian and Fedora put them, and where the release has its own.
var PluginDirs = []string{"/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni", component.CNIDir}

// Folders is how a runtime's CNI folders were found.
type Folders struct {
	configDir string
	kept      state.CNIPlacement
	// needed are the plugins that the runtime lacks, or has as our copies of an older file.
	needed []copyPlugin
}

const launcher = "#!/bin/sh\nexec " + component.CNIDir + "/"

// UsesOwnPlugins reports whether the runtime has a plugin only from the release.
func UsesOwnPlugins(m *machine.Machine) bool {
	// A bundled runtime looks in the release's folder itself.
	if files, _ := ReadNodeFiles(m); m.Exists(cri.BundledUnitFile) && files.HasBridge() {
		return path.Dir(find(m, PluginDirs, Plugins[0])) == component.CNIDir
	}
	kept, _ := state.CNIFile.Read(m)
	return slices.ContainsFunc(slices.Collect(maps.Keys(kept.Copies)), func(file string) bool {
		return strings.HasPrefix(m.Text(file), launcher)
	})
}

// copyOf returns what a copy of a plugin holds. The release's are all of hyperkube, so theirs only starts them.
func copyOf(m *machine.Machine, file string) ([]byte, error) {
	if path.Dir(file) == component.CNIDir {
		return []byte(launcher + path.Base(file) + " \"$@\"\n"), nil
	}
	return m.ReadFile(file)
}

func digestOf(m *machine.Machine, file string) string {
	data, err := copyOf(m, file)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

func find(m *machine.Machine, dirs []string, plugin string) string {
	for _, dir := range dirs {
		if file := path.Join(dir, plugin); m.Exists(file) {
			return file
		}
	}
	return ""
}

// ReadFolders looks at the folders that a runtime names. It may name none.
func ReadFolders(m *machine.Machine, configDir string, binDirs []string) (f Folders, err error) {
	if f.kept, err = state.CNIFile.Read(m); err != nil {
		return f, err
	}
	if f.configDir = f.kept.ConfigDir; configDir != "" {
		f.configDir = path.Clean(configDir)
	}
	if f.configDir == ConfigDir {
		f.configDir = ""
	}
	if len(binDirs) == 0 {
		return f, nil
	}
	for _, plugin := range Plugins {
		to := find(m, binDirs, plugin)
		if to == "" {
			to = path.Join(binDirs[0], plugin)
		} else if f.kept.Copies[to] == "" || f.kept.Copies[to] != digestOf(m, to) {
			continue
		}
		elsewhere := slices.DeleteFunc(slices.Clone(PluginDirs), func(dir string) bool {
			return dir == path.Dir(to) || f.kept.Copies[path.Join(dir, plugin)] != ""
		})
		if from := find(m, elsewhere, plugin); from != "" && digestOf(m, from) != digestOf(m, to) {
			f.needed = append(f.needed, copyPlugin{from, to})
		}
	}
	return f, nil
}

// ConfigDir returns the runtime's CNI folder, or "" for the usual one.
func (f Folders) ConfigDir() string { return f.configDir }

// Plan returns what notes the runtime's folder and, for the bridge, puts the plugins where it looks.
//
// They are copied. Another CNI's installer writes into that folder from a container: it would be
// lost if the runtime looked elsewhere, and would trip over a link.
func (f Folders) Plan(bridged bool) (actions []machine.Action) {
	if f.configDir != f.kept.ConfigDir {
		actions = append(actions, machine.Step("record the runtime's CNI folder", func(_ context.Context, m *machine.Machine) error {
			return changePlacement(m, func(p *state.CNIPlacement) { p.ConfigDir = f.configDir })
		}))
	}
	for _, each := range f.needed {
		if bridged {
			actions = append(actions, each)
		}
	}
	return actions
}

func changePlacement(m *machine.Machine, change func(*state.CNIPlacement)) error {
	return state.CNIFile.Upsert(m, func(stored state.CNIPlacement) state.CNIPlacement {
		next := state.CNIPlacement{ConfigDir: stored.ConfigDir, Copies: map[string]string{}}
		maps.Copy(next.Copies, stored.Copies)
		change(&next)
		return next
	})
}

type copyPlugin struct{ from, to string }

func (a copyPlugin) String() string { return "copy " + a.from + " to " + path.Dir(a.to) }

func (a copyPlugin) Do(_ context.Context, m *machine.Machine) error {
	data, err := copyOf(m, a.from)
	if err != nil {
		return err
	}
	// An older copy must not outlive its entry in the record.
	if err = m.Remove(a.to); err == nil {
		err = changePlacement(m, func(p *state.CNIPlacement) { p.Copies[a.to] = fmt.Sprintf("%x", sha256.Sum256(data)) })
	}
	if err == nil {
		_, err = m.WriteFile(a.to, data, 0o755)
	}
	if err != nil {
		return fmt.Errorf("the runtime looks for CNI plugins in %s: %w; set its bin_dir to %s", path.Dir(a.to), err, path.Dir(a.from))
	}
	return nil
}
