package mounts

import (
	"context"
	"slices"
	"time"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

const (
	awaitInterval = time.Second
	// plannedPatience is systemd's own for a device. It is all that a mount gets which has never held the folder.
	plannedPatience = 90 * time.Second
)

// Await returns once the node's folders, or only the runtime's, have their mounts. It tells of each new reason to wait.
func Await(ctx context.Context, m *machine.Machine, onlyRuntime bool, tell func(reason error)) error {
	var told string
	for waited := time.Duration(0); ; waited += awaitInterval {
		// Read anew, since removing the file is one way to end the wait.
		folders, err := state.MountsFile.Read(m)
		folders = slices.DeleteFunc(folders, func(folder state.Folder) bool { return onlyRuntime && !folder.Runtime })
		if err == nil {
			err = Check(m, state.MountsFile, folders...)
		} else if onlyRuntime {
			return err
		}
		if err == nil && waited < plannedPatience {
			err = CheckPlanned(m, folders...)
		}
		if err == nil {
			return nil
		}
		if err.Error() != told {
			told = err.Error()
			tell(err)
		}
		if err := m.Clock.Sleep(ctx, awaitInterval); err != nil {
			return err
		}
	}
}
