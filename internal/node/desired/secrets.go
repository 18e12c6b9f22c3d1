package desired

import (
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// Upgrading reports whether the node is on its way to this release from another, to which it may yet go back.
func Upgrading(m *machine.Machine, slot *installed.Slot) bool {
	before, _ := state.ReadIfAny(m)
	return before != nil && (before.Tag != slot.Release.Tag || m.Exists(state.InterruptedMark))
}
