package installed

import (
	"errors"
	"fmt"
	"path"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/trust"
)

// pendingKeys, in a slot, has the form of state.TrustFile. It switches with its release, so an install that is killed
// cannot leave the new release in use with the old keys.
const pendingKeys = "pending-trust.json"

// StageKeys adds to the staged release the policy that holds once it is in use.
func (s *Store) StageKeys(m *machine.Machine, policy trust.Policy) error {
	if len(policy.Keys) == 0 {
		return nil
	}
	if err := policy.Write(m, "/"+path.Join(spare, pendingKeys)); err != nil {
		return errors.Join(s.explain(err), s.removeAll(spare))
	}
	return nil
}

// RememberKeys makes this the machine's policy, in place of any that is pending.
func (s *Store) RememberKeys(m *machine.Machine, policy trust.Policy) error {
	if err := policy.Remember(m); err != nil {
		return err
	}
	return errors.Join(s.removeAll(path.Join(current, pendingKeys)), s.sync())
}

func (s *Store) rememberPendingKeys(m *machine.Machine) error {
	if !s.exists(path.Join(current, pendingKeys)) {
		return nil
	}
	policy, err := trust.ReadFile(m, CurrentDir+"/"+pendingKeys)
	if err != nil {
		return fmt.Errorf("remove the damaged file %s/%s, and install that release again: %w", CurrentDir, pendingKeys, err)
	}
	return s.RememberKeys(m, policy)
}

// Policy returns the machine's policy as it will be after Recover. It changes nothing.
func Policy(m *machine.Machine) (trust.Policy, error) {
	if store, err := Open(m.Root); err == nil {
		defer store.Close()
		if store.exists(path.Join(current, pendingKeys)) && !store.revertIsDue() {
			// An install that ends just now removes the file, once it has stored the keys.
			if policy, err := trust.ReadFile(m, CurrentDir+"/"+pendingKeys); err == nil {
				return policy, nil
			}
		}
	}
	return trust.Read(m)
}
