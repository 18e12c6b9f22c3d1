package installed

import (
	"errors"
	"io/fs"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"hyperpack/internal/model/installtree"
)

// slots are all that a machine can have.
var slots = []string{spare, previous, strings.TrimPrefix(OlderDir, "/"), current}

// RemoveOutside removes every release's units and links, but for the binary's, and returns the folders that held them.
// A link that has since been replaced is someone else's.
func (s *Store) RemoveOutside() (folders []string, err error) {
	for _, dir := range slots {
		slot, unreadable := s.read(dir)
		if unreadable != nil {
			continue
		}
		for _, file := range outside(&slot.Description) {
			folders = append(folders, "/"+path.Dir(file.Path))
			if target, _ := s.root.Readlink(file.Path); target != file.Link || file.Path == installtree.Binary {
				continue
			}
			if err := s.removeAll(file.Path); err != nil {
				return nil, err
			}
		}
	}
	return folders, nil
}

// RemoveSlots removes the releases. The binary goes last, so that it can finish a removal that was cut short.
func (s *Store) RemoveSlots() error {
	if own := inSlot(current, installtree.Binary); s.linked() && s.exists(own) {
		// Across two file systems, it goes with its slot.
		if err := s.change(func() error { return s.root.Rename(own, installtree.Binary) }); err != nil && !errors.Is(err, unix.EXDEV) {
			return err
		}
	}
	for _, dir := range slots {
		// Without its list, a slot counts as empty and not as damaged.
		if err := errors.Join(s.removeAll(path.Join(dir, installtree.ContentsName)), s.removeAll(dir)); err != nil {
			return err
		}
	}
	if err := s.sync(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return s.removeAll(installtree.Binary)
}
