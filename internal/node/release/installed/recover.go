package installed

import (
	"path"
	"strings"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// revertMark is in a slot whose trial is to be undone if it is interrupted.
const revertMark = "revert-if-interrupted"

// RevertIfInterrupted makes Recover put the current release back, unless the staged one has been committed by then.
// The current release must be able to read whatever the staged one stores.
func (s *Store) RevertIfInterrupted() error {
	return s.create(path.Join(spare, revertMark), 0o644, strings.NewReader(""))
}

func (s *Store) revertIsDue() bool {
	return s.onTrial() && s.exists(path.Join(current, revertMark)) && s.exists(spare)
}

// Recover ends an install that was killed or lost power, and reports whether it has put the earlier release
// back. Set-up must then run. The caller holds the node's lock.
func (s *Store) Recover(m *machine.Machine) (reverted bool, err error) {
	if !s.revertIsDue() {
		if err := s.FinishPending(); err != nil {
			return false, err
		}
		return false, s.rememberPendingKeys(m)
	}
	untried, err := s.Current()
	if err != nil {
		return false, err
	}
	old, err := s.Staged()
	if err != nil {
		return false, err
	}
	from, to := Names(untried, old)
	m.Notef("the install of %s was interrupted; going back to %s", from, to)
	if !SameKubernetes(old.Release, untried.Release) {
		// A boot has started the servers from the new files, whatever the record says.
		if err := state.UpdateNode(m, func(node *state.Node) {
			for i := range node.Servers {
				node.Servers[i].Inputs = ""
			}
		}); err != nil {
			return false, err
		}
	}
	return true, s.Revert()
}

// Recover is Store.Recover for a machine's store.
func Recover(m *machine.Machine) error {
	store, err := Open(m.Root)
	if err != nil {
		return err
	}
	defer store.Close()
	_, err = store.Recover(m)
	return err
}

// Interrupted reports whether an install has switched releases and not ended. While the node's lock is held,
// it is still at work.
func Interrupted(m *machine.Machine) bool {
	return m.Exists(TrialFile) || m.Exists(CurrentDir+"/"+pendingKeys)
}
