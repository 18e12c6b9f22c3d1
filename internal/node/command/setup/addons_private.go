package setup

import (
	"context"
	"os"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
)

func observeExposed(_ context.Context, m *machine.Machine, w *want) (files []string, err error) {
	store, err := installed.Open(m.Root)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	for _, name := range store.Exposed() {
		files = append(files, "/"+name)
	}
	if len(w.Slot.Release.Addons) == 0 {
		return files, nil
	}
	// A system extension's image holds release.json as well.
	for _, dir := range []string{"/etc", "/run", "/var/lib"} {
		for _, image := range m.Glob(dir + "/extensions/hyperkube*.raw") {
			if info, err := os.Stat(m.Path(image)); err == nil && info.Mode().Perm()&0o077 != 0 {
				files = append(files, image)
			}
		}
	}
	return files, nil
}

// planPrivacy closes to all but root the copies of the add-ons, which may hold Secrets, wherever an
// earlier release's installer or the operator's own copying left them open.
func planPrivacy(_ *want, files []string) (actions []machine.Action, err error) {
	for _, file := range files {
		actions = append(actions, machine.Step("let only root read "+file, func(_ context.Context, m *machine.Machine) error {
			// A read-only disk is no reason to leave the node down.
			if err := os.Chmod(m.Path(file), 0o600); err != nil {
				m.Notef("warning: every user can read the add-ons in %s: %v; give it the mode 0600 in the machine's image", file, err)
			}
			return nil
		}))
	}
	return actions, nil
}
