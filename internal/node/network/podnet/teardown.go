package podnet

import (
	"context"
	"maps"
	"os"
	"slices"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Teardown returns what takes the bridge's network off the machine. The pods must be gone by then.
func Teardown(ctx context.Context, m *machine.Machine) (actions []machine.Action) {
	// A damaged record lists nothing, and is removed all the same.
	kept, _ := state.CNIFile.Read(m)
	files, _ := ReadFiles(m, kept.ConfigDir)
	if len(files.ours) > 0 && m.Exists("/sys/class/net/"+Device) {
		actions = append(actions, machine.Step("delete the bridge "+Device, func(_ context.Context, m *machine.Machine) error {
			return m.Kernel.DeleteDevice(Device)
		}))
	}
	if m.Exists(LeaseDir) {
		actions = append(actions, machine.Step("remove "+LeaseDir, func(_ context.Context, m *machine.Machine) error {
			return os.RemoveAll(m.Path(LeaseDir))
		}))
	}
	actions = append(actions, ReadAgent(m).teardown()...)
	actions = append(actions, ReadFirewall(ctx, m).Close()...)
	for _, path := range slices.Sorted(maps.Keys(kept.Copies)) {
		if digestOf(m, path) == kept.Copies[path] {
			actions = append(actions, machine.RemoveFile{Path: path})
		}
	}
	// Remove the files last: they show that the rest is ours.
	actions = append(actions, files.Withdraw()...)
	if state.CNIFile.Exists(m) {
		actions = append(actions, machine.RemoveFile{Path: state.CNIFile.Path})
	}
	return actions
}
