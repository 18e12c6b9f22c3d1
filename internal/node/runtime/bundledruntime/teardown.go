package bundledruntime

import (
	"context"
	"fmt"
	"path"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/runtimeconfig"
	"hyperpack/internal/node/state"
)

// Teardown returns what takes the runtime off the machine, with its images. Its pods must be gone by then,
// and the firewall's programs go with it.
func Teardown(m *machine.Machine) (actions []machine.Action) {
	hasUnit := m.Exists(cri.BundledUnitFile)
	if hasUnit {
		actions = append(actions, machine.Step("", endContainers),
			machine.Systemctl{Verb: "disable", Flags: []string{"--now"}, Units: []string{cri.BundledUnit}})
	}
	for _, folder := range []string{cri.BundledState, state.RuntimeStore, state.RuntimeDir} {
		// The store may be the operator's disk, so it is ours to empty only while the unit shows that we filled it.
		if m.Exists(folder) && (hasUnit || folder == state.RuntimeDir) {
			actions = append(actions, removeFolder(folder))
		}
	}
	actions = append(actions, runtimeconfig.ObserveAccess(m, cri.BundledUnit, mirrorsDir).Proxy(nil)...)
	for _, file := range serverFiles() {
		if m.Exists(file.Path) {
			actions = append(actions, machine.RemoveFile{Path: file.Path})
		}
	}
	if hasUnit {
		actions = append(actions, machine.RemoveFile{Path: cri.BundledUnitFile}, machine.Systemctl{Verb: "daemon-reload"})
	}
	return actions
}

// endContainers ends those that are no pod's, but were started with ctr. They would outlive the daemon.
func endContainers(ctx context.Context, m *machine.Machine) error {
	runtime := cri.Bundled()
	for _, task := range m.Glob(cri.BundledState + "/io.containerd.runtime.v2.task/*/*/init.pid") {
		id, namespace := path.Base(path.Dir(task)), path.Base(path.Dir(path.Dir(task)))
		err := machine.Briefly(ctx, func(ctx context.Context) error {
			_, err := m.Run(ctx, runtime.Ctr(), "--address="+runtime.Endpoint.Socket(), "--namespace="+namespace,
				"tasks", "delete", "--force", id)
			return err
		})
		if err != nil && m.Exists(task) {
			return fmt.Errorf("ending the container %s: %w; start %s and try again", id, err, cri.BundledUnit)
		}
	}
	return nil
}
