package runtimeconfig

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"hyperpack/internal/node/machine"
)

// The sections of containerd's CRI plugin, by the version of the file that brought the name.
var (
	criV1     = key{"plugins", "cri"}
	criV2     = key{"plugins", "io.containerd.grpc.v1.cri"}
	imagesV3  = key{"plugins", "io.containerd.cri.v1.images"}
	runtimeV3 = key{"plugins", "io.containerd.cri.v1.runtime"}
)

// runcShim is the one kind of handler that has a cgroup driver to choose.
const runcShim = "io.containerd.runc.v2"

// containerd is what containerd's files say.
type containerd struct {
	invocation
	Settings Settings
	// Files are in the order in which they are read.
	Files []file
	// Two is true from containerd 2 on.
	Two bool
	// Stale says that the running daemon has not read the files as they are now.
	Stale bool
	hosts registryFolders
}

func observeContainerd(ctx context.Context, m *machine.Machine, seen Seen, pid int) (c containerd, err error) {
	daemon := daemonInvocation(m, cmp.Or(pid, seen.Unit.MainPID))
	var unit invocation
	if seen.Unit.Exists && !seen.foreign {
		unit = unitInvocation(ctx, m, seen.Unit.Name)
	}
	// The unit's file is the one that counts from the next start on.
	c.program, c.config = "containerd", cmp.Or(unit.config, daemon.config, defaultConfig)
	for _, program := range []string{daemon.program, unit.program} {
		if path.Base(program) == "containerd" && m.Exists(program) {
			c.program = program
		}
	}
	if c.Files, err = readFiles(m, c.config); err != nil {
		return c, err
	}
	c.Stale = daemon.config != "" && daemon.config != c.config ||
		slices.ContainsFunc(c.Files, func(f file) bool { return sinceStart(m, seen.Runtime, f.Modified) })
	c.Settings, c.Two, err = c.dump(ctx, m)
	c.hosts = readRegistryFolders(m, c.Settings.HostsPath)
	return c, err
}

// criSection is the CRI plugin's settings in containerd 1, and their runtime half in 2.
type criSection struct {
	Sandbox  string `toml:"sandbox_image"`
	Registry registrySection
	CNI      struct {
		BinDir  string   `toml:"bin_dir"`
		BinDirs []string `toml:"bin_dirs"`
		ConfDir string   `toml:"conf_dir"`
	}
	Containerd struct {
		Runtimes map[string]struct {
			Type    string `toml:"runtime_type"`
			Options struct{ SystemdCgroup bool }
		}
	}
}

type registrySection struct {
	ConfigPath string `toml:"config_path"`
}

// dump asks containerd's own program what it makes of the files.
func (i invocation) dump(ctx context.Context, m *machine.Machine) (settings Settings, two bool, err error) {
	args := []string{i.program, "config", "dump"}
	if i.config != defaultConfig {
		args = slices.Insert(args, 1, "--config="+i.config)
	}
	output, err := m.Run(ctx, args...)
	var dumped struct {
		Plugins struct {
			CRI     criSection `toml:"io.containerd.grpc.v1.cri"`
			Runtime criSection `toml:"io.containerd.cri.v1.runtime"`
			Images  *struct {
				Pinned   struct{ Sandbox string } `toml:"pinned_images"`
				Registry registrySection
			} `toml:"io.containerd.cri.v1.images"`
		}
		Version int
	}
	if err == nil {
		err = toml.Unmarshal([]byte(output), &dumped)
	}
	if err != nil {
		return settings, false, fmt.Errorf("reading %s: %w", i.config, err)
	}
	section := dumped.Plugins.CRI
	registry := section.Registry
	if two = dumped.Version > 2 && dumped.Plugins.Images != nil; two {
		registry = dumped.Plugins.Images.Registry
		section = dumped.Plugins.Runtime
		section.Sandbox = dumped.Plugins.Images.Pinned.Sandbox
	}
	settings = Settings{
		Sandbox: section.Sandbox, Handlers: map[string]machine.RuntimeHandler{},
		CNIBinDirs: binDirs(section.CNI.BinDir, section.CNI.BinDirs), CNIConfDir: section.CNI.ConfDir, HostsPath: registry.ConfigPath,
	}
	for name, handler := range section.Containerd.Runtimes {
		settings.Handlers[name] = machine.RuntimeHandler{Type: handler.Type, Options: handler.Options}
	}
	return settings, two, nil
}

// onCgroupfs returns the handlers that could use the systemd driver, and do not.
func (s Settings) onCgroupfs() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Handlers)), func(name string) bool {
		return s.Handlers[name].Type != runcShim || s.Handlers[name].Options.SystemdCgroup
	})
}

// disablesCRI returns the file that turns the CRI plugin off, or "".
func (c containerd) disablesCRI() string {
	for _, f := range c.Files {
		if off, _ := f.parsed["disabled_plugins"].([]any); slices.Contains(off, any(criV1[1])) || slices.Contains(off, any(criV2[1])) {
			return f.Path
		}
	}
	return ""
}

// assignment is a value for a key in one of the files.
type assignment struct {
	file  int
	key   key
	value any
}

// version is the version of the configuration's format, which an import need not repeat.
func (c containerd) version() (version int64) {
	for _, f := range c.Files {
		if stated, ok := f.parsed["version"].(int64); ok && (version == 0 || !c.Two) {
			version = stated
		}
	}
	return version
}

// lastWith returns the last file that has one of the keys, and that key; or else the main file and the first key.
func (c containerd) lastWith(keys ...key) (int, key) {
	for i, f := range slices.Backward(c.Files) {
		if k := slices.IndexFunc(keys, f.parsed.has); k >= 0 {
			return i, keys[k]
		}
	}
	return 0, keys[0]
}

// section returns the one section that containerd 1 goes by: an import replaces that of the files before it.
func (c containerd) section() (int, key) {
	if c.version() < 2 {
		return c.lastWith(criV1)
	}
	return c.lastWith(criV2)
}

// wherever returns an assignment for each place where a file already sets one of the keys.
func (c containerd) wherever(value any, keys ...key) (found []assignment) {
	for i, f := range c.Files {
		for _, k := range keys {
			if f.parsed.has(k) {
				found = append(found, assignment{i, k, value})
			}
		}
	}
	return found
}

func (c containerd) setSandbox(image string) []assignment {
	if !c.Two {
		i, section := c.section()
		return []assignment{{i, section.with("sandbox_image"), image}}
	}
	// containerd 2 merges its files, and reads the newest name in a file of any version. But when it
	// migrates a file an older name wins, and up to 2.2 it never reads the oldest.
	newest := imagesV3.with("pinned_images", "sandbox")
	set := c.wherever(image, newest, criV2.with("sandbox_image"), criV1.with("sandbox_image"))
	if i, _ := c.lastWith(newest); len(set) == 0 || c.version() != 2 && !c.Files[i].parsed.has(newest) {
		set = append(set, assignment{0, newest, image})
	}
	return set
}

func (c containerd) setSystemdCgroup(handler string) (set []assignment) {
	handlers := key{"containerd", "runtimes"}
	i, table := c.section()
	table = table.with(handlers...)
	if c.Two {
		// Handlers under the new name would hide all that are under the old one.
		names := []key{runtimeV3.with(handlers...), criV2.with(handlers...)}
		if _, table = c.lastWith(names...); c.version() > 2 {
			table = names[0]
		} else if len(c.wherever(nil, names...)) == 0 && c.version() == 2 {
			table = names[1]
		}
		i, _ = c.lastWith(table.with(handler, "options", "SystemdCgroup"), table.with(handler))
	}
	// A handler that a file names loses its default type.
	if kind := table.with(handler, "runtime_type"); !c.Files[i].parsed.has(kind) {
		set = append(set, assignment{i, kind, runcShim})
	}
	return append(set, assignment{i, table.with(handler, "options", "SystemdCgroup"), true})
}

// edit is a file with its new text.
type edit struct {
	file
	New string
}

// edits returns the files that the assignments change.
func (c containerd) edits(assignments []assignment) (edits []edit, err error) {
	for i, f := range c.Files {
		text := f.Text
		for _, each := range assignments {
			if each.file != i {
				continue
			}
			if text, err = withValue(text, each.key, each.value); err != nil {
				return nil, fmt.Errorf("%s: %w", f.Path, err)
			}
		}
		if text != f.Text && f.ReadOnly {
			return nil, fmt.Errorf("containerd reads %s, which is on a read-only file system; "+
				"copy it to a writable place such as /etc/containerd, and have containerd read the copy", f.Target)
		} else if text != f.Text {
			edits = append(edits, edit{f, text})
		}
	}
	return edits, nil
}
