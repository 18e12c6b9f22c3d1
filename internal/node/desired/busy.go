package desired

import (
	"errors"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// SetupLock is held through a whole set-up, also after it has freed machine.NodeLock. It is taken only under that lock.
const SetupLock machine.Lock = state.RunDir + "/setup.lock"

// IsBusy reports whether an install, a set-up, a restore or a reset is at work.
func IsBusy(m *machine.Machine) bool {
	for _, lock := range []machine.Lock{machine.NodeLock, SetupLock} {
		held, err := m.TryLock(lock)
		if err != nil {
			return errors.Is(err, machine.ErrLocked)
		}
		defer held.Close()
	}
	return false
}
