package podnet

import (
	"context"
	"os"

	"hyperpack/internal/node/machine"
)

// Teardown returns what takes the bridge's network off the machine. The pods must be gone by then.
func Teardown(_ context.Context, m *machine.Machine) (actions []machine.Action) {
	if m.Exists(File) && m.Exists("/sys/class/net/"+Device) {
		actions = append(actions, deleteDevice{})
	}
	if m.Exists(LeaseDir) {
		actions = append(actions, removeLeases{})
	}
	// The file goes last, as it is what shows that the device is ours.
	if m.Exists(File) {
		actions = append(actions, machine.RemoveFile{Path: File})
	}
	return actions
}

type deleteDevice struct{}

func (deleteDevice) String() string { return "delete the bridge " + Device }

func (deleteDevice) Do(ctx context.Context, m *machine.Machine) error {
	_, err := m.Run(ctx, "ip", "link", "delete", Device)
	return err
}

type removeLeases struct{}

func (removeLeases) String() string { return "remove " + LeaseDir }

func (removeLeases) Do(_ context.Context, m *machine.Machine) error {
	return os.RemoveAll(m.Path(LeaseDir))
}
