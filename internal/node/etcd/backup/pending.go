package backup

import (
	"fmt"

	"github.com/kballard/go-shellquote"

	"hyperpack/internal/node/machine"
)

// PendingFile holds a Pending while a restore has the node's files and data half replaced.
const PendingFile = machine.StateDir + "/restoring.json"

// Pending is a restore that has begun.
type Pending struct {
	// Arguments are those of `hyperkube node restore` that finish it.
	Arguments []string `json:"arguments"`
}

// CheckNoRestore refuses to go on with a node whose restore was cut short.
func CheckNoRestore(m *machine.Machine) error {
	if !m.Exists(PendingFile) {
		return nil
	}
	pending, err := machine.ReadRecord[Pending](m, PendingFile)
	if err != nil {
		pending.Arguments = []string{"FILE"}
	}
	return fmt.Errorf("a restore is not finished; run `hyperkube node restore %s` again", shellquote.Join(pending.Arguments...))
}
