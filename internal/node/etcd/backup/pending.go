package backup

import (
	"fmt"

	"github.com/kballard/go-shellquote"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// CheckNoRestore refuses to go on with a node whose restore was cut short.
func CheckNoRestore(m *machine.Machine) error {
	if !state.RestoringFile.Exists(m) {
		return nil
	}
	pending, err := state.RestoringFile.Read(m)
	if err != nil {
		pending.Arguments = []string{"FILE"}
	}
	return fmt.Errorf("a restore is not finished; run `hyperkube node restore %s` again", shellquote.Join(pending.Arguments...))
}
