package installed

import "hyperpack/internal/model/installtree"

// Exposed lists the slots' files that only root should read, and that an earlier installer left open to all.
func (s *Store) Exposed() (names []string) {
	for _, dir := range []string{current, previous, spare} {
		slot, err := s.read(dir)
		if err != nil {
			continue
		}
		for _, file := range slot.Files {
			if name := inSlot(dir, file.Path); installtree.Mode(slot.Release, file.Path)&0o077 == 0 {
				if info, err := s.root.Stat(name); err == nil && info.Mode().Perm()&0o077 != 0 {
					names = append(names, name)
				}
			}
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
