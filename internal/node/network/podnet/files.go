package podnet

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Files are the configurations in a runtime's CNI folder. The runtime takes the first by name,
// whatever is in it, and never looks at the rest.
type Files struct {
	dir string
	// ours holds the text of the bridge's files, by name.
	ours   map[string]string
	others []otherFile
}

type otherFile struct {
	name string
	// problem says why it is no pod network, and is "" if it is one.
	problem string
}

// ReadFiles reads a CNI folder, or with "" the usual one.
func ReadFiles(m *machine.Machine, dir string) (Files, error) {
	files := Files{dir: cmp.Or(dir, ConfigDir), ours: map[string]string{}}
	entries, err := os.ReadDir(m.Path(files.dir))
	if errors.Is(err, fs.ErrNotExist) {
		return files, nil
	}
	for _, entry := range entries {
		switch name := entry.Name(); {
		case entry.IsDir() || !slices.Contains([]string{".conf", ".conflist", ".json"}, path.Ext(name)):
		case len(name) == len(FileName) && strings.HasSuffix(name, fileSuffix):
			files.ours[name] = m.Text(files.path(name))
		default:
			files.others = append(files.others, otherFile{name, problemOf(name, m.Text(files.path(name)))})
		}
	}
	return files, err
}

// ReadNodeFiles reads the folder that set-up found the runtime to use.
func ReadNodeFiles(m *machine.Machine) (Files, error) {
	kept, err := state.CNIFile.Read(m)
	if err != nil {
		return Files{}, err
	}
	return ReadFiles(m, kept.ConfigDir)
}

// Other returns the configuration of a pod network that is not ours, or "".
func Other(m *machine.Machine) (string, error) {
	files, err := ReadNodeFiles(m)
	return files.Other(), err
}

func (f Files) path(name string) string { return path.Join(f.dir, name) }

// helpers are the plugins that give a pod no interface to the outside.
var helpers = []string{"loopback", "portmap", "bandwidth", "firewall", "tuning", "sbr", "vrf"}

func problemOf(name, text string) string {
	var config struct {
		Name, Type string
		NerdctlID  string
		Plugins    []struct{ Type, Bridge string }
	}
	if strings.TrimSpace(text) == "" {
		return "is empty"
	} else if err := json.Unmarshal([]byte(text), &config); err != nil {
		return "is not a CNI configuration (" + err.Error() + ")"
	}
	// The ending, not the content, says whether it is one plugin or a list.
	types := []string{config.Type}
	if path.Ext(name) == ".conflist" {
		types = nil
		for _, each := range config.Plugins {
			types = append(types, each.Type)
		}
	}
	switch {
	case len(types) == 0 || slices.Contains(types, ""):
		return "lacks the plugins that a " + path.Ext(name) + " file must name"
	case config.NerdctlID != "" || config.Name == "bridge" && strings.HasPrefix(name, "nerdctl-"):
		return "is nerdctl's own network"
	case config.Name == "podman" || strings.Contains(text, `"cni-podman`):
		return "is podman's own network"
	case !slices.ContainsFunc(types, func(kind string) bool { return !slices.Contains(helpers, kind) }):
		return "has only " + strings.Join(types, " and ")
	}
	return ""
}

// Other returns the first file of a pod network that is not ours, or "".
func (f Files) Other() string {
	for _, each := range f.others {
		if each.problem == "" {
			return f.path(each.name)
		}
	}
	return ""
}

// name returns the last name for the bridge's file that still comes first, or "" if none does.
func (f Files) name() string {
	for number := 99; number >= 0; number-- {
		if name := fmt.Sprintf("%02d%s", number, fileSuffix); len(f.others) == 0 || name < f.others[0].name {
			return name
		}
	}
	return ""
}

// Obstacle returns an error for a file that the runtime would take whatever set-up did.
func (f Files) Obstacle(bridged bool) error {
	if len(f.others) == 0 || f.others[0].problem == "" || f.Other() == "" && (!bridged || f.name() != "") {
		return nil
	}
	return fmt.Errorf("the runtime would take %s, which %s, before %s; move it out of that folder",
		f.path(f.others[0].name), f.others[0].problem, cmp.Or(f.Other(), "the bridge"))
}

// Misplaced returns why the runtime does not take the bridge's file, or the other network's, as things are; or nil.
func (f Files) Misplaced() error {
	ours := slices.Sorted(maps.Keys(f.ours))
	switch {
	case len(f.others) == 0 || len(ours) == 0:
	case f.others[0].name < ours[0] && f.others[0].problem != "":
		return fmt.Errorf("the runtime takes %s, which %s", f.path(f.others[0].name), f.others[0].problem)
	case f.Other() != "" && ours[0] < f.others[0].name:
		return fmt.Errorf("the runtime takes the bridge, not %s", f.Other())
	}
	return nil
}

// Place returns what makes this text the file that the runtime takes. There must be no Obstacle.
func (f Files) Place(text string) (actions []machine.Action) {
	name := f.name()
	if _, there := f.ours[name]; !there && name != FileName {
		actions = append(actions, machine.Note(fmt.Sprintf("%s %s, so the bridge goes before it",
			f.path(f.others[0].name), f.others[0].problem)))
	}
	if f.ours[name] != text {
		actions = append(actions, machine.WriteFile{Path: f.path(name), Data: text, Mode: 0o644})
	}
	return append(actions, f.removeAllBut(name)...)
}

// Withdraw returns what removes the bridge's files.
func (f Files) Withdraw() []machine.Action { return f.removeAllBut("") }

func (f Files) removeAllBut(kept string) (actions []machine.Action) {
	for _, name := range slices.Sorted(maps.Keys(f.ours)) {
		if name != kept {
			actions = append(actions, machine.RemoveFile{Path: f.path(name)})
		}
	}
	return actions
}

// HasBridge reports whether the bridge has a file there.
func (f Files) HasBridge() bool { return len(f.ours) > 0 }
