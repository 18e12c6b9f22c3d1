package installed

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// change makes one change to the disk after another, up to the first that fails.
func (s *Store) change(steps ...func() error) error {
	for _, step := range steps {
		if err := s.BeforeChange(); err != nil {
			return s.explain(err)
		}
		s.unsynced = true
		if err := step(); err != nil {
			return s.explain(err)
		}
	}
	return nil
}

// explain adds the remedy to the failures that have one.
func (s *Store) explain(err error) error {
	switch {
	case errors.Is(err, unix.ENOSPC):
		return fmt.Errorf("%w; free some space on %s and try again", err, s.hostPath("usr"))
	case strings.HasSuffix(err.Error(), "path escapes from parent"): // os does not export this error.
		return fmt.Errorf("%w: a symbolic link on that path is absolute or leads out of %s; "+
			"make it a relative link that stays inside", err, s.root.Name())
	}
	return err
}

func (s *Store) removeAll(name string) error {
	if !s.exists(name) {
		return nil
	}
	return s.change(func() error { return s.root.RemoveAll(name) })
}

func (s *Store) create(name string, mode fs.FileMode, content io.Reader) error {
	return s.change(
		func() error { return s.root.MkdirAll(path.Dir(name), 0o755) },
		func() error {
			file, err := s.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
			if err != nil {
				return err
			}
			_, err = io.Copy(file, content)
			return errors.Join(err, file.Sync(), file.Close())
		})
}

// replace has build make a file under a hidden name, then renames it.
func (s *Store) replace(name string, build func(aside string) error) error {
	aside := path.Join(path.Dir(name), "."+path.Base(name)+".hyperkube")
	if err := s.removeAll(aside); err != nil {
		return err
	}
	if err := s.change(func() error { return s.root.MkdirAll(path.Dir(name), 0o755) }); err != nil {
		return err
	}
	err := build(aside)
	if err == nil {
		err = s.change(func() error { return s.root.Rename(aside, name) })
	}
	if err != nil {
		return errors.Join(err, s.removeAll(aside))
	}
	return nil
}

// copyIfThere makes one small file equal to another, if that exists.
func (s *Store) copyIfThere(from, to string) error {
	data, err := s.root.ReadFile(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return s.explain(err)
	}
	if old, err := s.root.ReadFile(to); err == nil && bytes.Equal(old, data) {
		return nil
	}
	return s.replace(to, func(aside string) error { return s.create(aside, 0o644, bytes.NewReader(data)) })
}

func (s *Store) symlink(target, name string) error {
	if old, err := s.root.Readlink(name); err == nil && old == target {
		return nil
	}
	return s.replace(name, func(aside string) error {
		return s.change(func() error { return s.root.Symlink(target, aside) })
	})
}

func (s *Store) hardLink(from, to string) error {
	// Renaming one name of a file onto another does nothing, so the old name goes first.
	if err := s.removeAll(to); err != nil {
		return err
	}
	return s.change(
		func() error { return s.root.MkdirAll(path.Dir(to), 0o755) },
		func() error { return s.root.Link(from, to) })
}

// renameSlot renames one slot to another with renameat2's flags. All that was written before is on
// the disk first, and the rename is before it returns.
func (s *Store) renameSlot(from, to string, flags uint) error {
	// An earlier process may have been killed before it synced.
	s.unsynced = true
	if err := s.sync(); err != nil {
		return err
	}
	err := s.change(func() error {
		return s.onSlots(func(fd int) error {
			if err := unix.Renameat2(fd, path.Base(from), fd, path.Base(to), flags); err != nil {
				return &os.LinkError{Op: "rename", Old: s.hostPath(from), New: s.hostPath(to), Err: err}
			}
			return nil
		})
	})
	return errors.Join(err, s.sync())
}

// sync makes every change so far survive a power cut.
func (s *Store) sync() error {
	if !s.unsynced {
		return nil
	}
	err := s.onSlots(s.syncFS)
	s.unsynced = err != nil
	return err
}

// onSlots hands the folder that holds the slots to a system call.
func (s *Store) onSlots(call func(fd int) error) error {
	parent, err := s.root.Open(path.Dir(current))
	if err != nil {
		return err
	}
	defer parent.Close()
	return call(int(parent.Fd()))
}
