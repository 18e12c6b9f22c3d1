package installed

import (
	"path"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
)

// Exposed lists the slots' files that only root should read, and that an earlier installer left open to all.
func (s *Store) Exposed() (names []string) {
	index := path.Join(installtree.DataDir, releaseinfo.FileName)
	for _, dir := range []string{current, previous, spare} {
		name := inSlot(dir, index)
		info, err := s.root.Stat(name)
		if err != nil || info.Mode().Perm()&0o077 == 0 {
			continue
		}
		if slot, err := s.read(dir); err == nil && installtree.Mode(slot.Release, index)&0o077 == 0 {
			names = append(names, name)
		}
	}
	return names
}

// Protect closes the exposed files.
func (s *Store) Protect() error {
	for _, name := range s.Exposed() {
		if err := s.change(func() error { return s.root.Chmod(name, 0o600) }); err != nil {
			return err
		}
	}
	return nil
}
