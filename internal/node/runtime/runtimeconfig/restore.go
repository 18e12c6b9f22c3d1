package runtimeconfig

import (
	"context"
	"io/fs"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

// editedKeys are those that set-up ever sets in containerd's files.
var editedKeys = []string{"sandbox_image", "sandbox", "SystemdCgroup", "runtime_type", "config_path"}

// originalOf returns where a file's text from before set-up's first edit is kept.
func originalOf(target string) string {
	if target == defaultConfig {
		return defaultConfig + ".before-hyperkube"
	}
	return state.OriginalsDir + target
}

// Edited lists the files of containerd's that set-up has edited.
func Edited(m *machine.Machine) (targets []string) {
	if m.Exists(originalOf(defaultConfig)) {
		targets = append(targets, defaultConfig)
	}
	// With no such folder there are no more.
	_ = filepath.WalkDir(m.Path(state.OriginalsDir), func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			targets = append(targets, strings.TrimPrefix(name, m.Path(state.OriginalsDir)))
		}
		return err
	})
	return targets
}

// Restore returns what undoes set-up's edits of the host's runtime. No pod may be running. A file that the operator has
// edited since stays as it is.
func Restore(m *machine.Machine, runtime cri.Runtime) (actions []machine.Action) {
	var saved []machine.Action
	for _, target := range Edited(m) {
		original, err := readFile(m, originalOf(target))
		now, unreadable := readFile(m, target)
		switch {
		case !m.Exists(target):
		case err != nil || unreadable != nil || !differsOnlyByOurs(original, now):
			actions = append(actions, machine.Warning(target+" has been edited since set-up changed it, so it stays as it is, "+
				"with the sandbox image that it names; its earlier text is in "+original.Path))
			continue
		case target == defaultConfig && original.Text == emptyConfig:
			actions = append(actions, machine.RemoveFile{Path: target})
		default:
			actions = append(actions, machine.WriteFile{Path: target, Data: original.Text, Mode: original.Mode})
		}
		saved = append(saved, machine.RemoveFile{Path: original.Path})
	}
	if m.Exists(crioSandboxFile) {
		saved = append(saved, machine.RemoveFile{Path: crioSandboxFile}, machine.Systemctl{Verb: "try-reload-or-restart", Units: []string{crioUnit}})
	} else if len(saved) > 0 && runtime.Name == cri.Containerd {
		// The originals go after this, so that a run that is cut short restarts it too.
		actions = append(actions, machine.Step("restart "+runtime.Unit(), func(ctx context.Context, m *machine.Machine) error {
			if unit, err := m.Units.Show(ctx, runtime.Unit()); err != nil || !unit.Running() {
				return err
			}
			return Restart(ctx, m, runtime)
		}))
	}
	return append(actions, saved...)
}

// ForgetCRIOPins removes the file of CRIOPins.
func ForgetCRIOPins() machine.Action { return machine.RemoveFile{Path: crioPinsFile} }

// differsOnlyByOurs reports whether putting the original back loses no setting and no comment of the operator's.
func differsOnlyByOurs(original, now file) bool {
	for line := range strings.Lines(now.Text) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "#") && !strings.Contains(original.Text, line) {
			return false
		}
	}
	return reflect.DeepEqual(withoutOurs(original.parsed), withoutOurs(now.parsed))
}

// withoutOurs returns a table without editedKeys, and without the tables that hold nothing else.
func withoutOurs(table map[string]any) map[string]any {
	rest := map[string]any{}
	for name, value := range table {
		if inner, isTable := value.(map[string]any); isTable {
			if inner = withoutOurs(inner); len(inner) > 0 {
				rest[name] = inner
			}
		} else if !slices.Contains(editedKeys, name) {
			rest[name] = value
		}
	}
	return rest
}
