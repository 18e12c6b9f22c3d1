package installed

import (
	"errors"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
)

// Switch puts the staged release in use, on trial until Commit or Revert.
func (s *Store) Switch() error {
	if err := s.adopt(); err != nil {
		return err
	}
	var flags uint
	if s.exists(current) {
		flags = unix.RENAME_EXCHANGE
	}
	if err := s.renameSlot(spare, current, flags); err != nil {
		return err
	}
	return s.Align()
}

// Commit ends a trial: the release that was replaced becomes the previous one.
func (s *Store) Commit() error {
	if err := s.removeAll(path.Join(current, revertMark)); err != nil {
		return err
	}
	if s.exists(spare) {
		if err := s.removeAll(previous); err != nil {
			return err
		}
		if err := s.renameSlot(spare, previous, 0); err != nil {
			return err
		}
	}
	return errors.Join(s.removeAll(path.Join(current, trialMark)), s.sync())
}

// Revert ends a trial by putting back the release that was replaced. Before a switch, it drops the
// staged release.
func (s *Store) Revert() error {
	if s.onTrial() && s.exists(spare) {
		if err := s.renameSlot(spare, current, unix.RENAME_EXCHANGE); err != nil {
			return err
		}
	}
	return s.FinishPending()
}

// FinishPending finishes what an install that was killed left undone. Whichever release is in use stays in
// use. Where there is nothing to finish it writes nothing, so /usr may be read-only.
func (s *Store) FinishPending() error {
	if s.onTrial() {
		if err := s.Align(); err != nil {
			return err
		}
		return s.Commit()
	}
	if !s.exists(spare) {
		return nil
	}
	// Its binary goes first, to make room on a full disk.
	if err := s.removeAll(path.Join(spare, binaryName)); err != nil {
		return err
	}
	if s.exists(path.Join(spare, trialMark)) && s.exists(current) {
		if err := s.Align(); err != nil {
			return err
		}
	}
	return errors.Join(s.removeAll(spare), s.sync())
}

func (s *Store) onTrial() bool { return s.exists(path.Join(current, trialMark)) }

// linked reports whether the binary is the current slot's.
func (s *Store) linked() bool {
	target, _ := s.root.Readlink(installtree.Binary)
	return target == binaryLink
}

// adopt turns a release that was unpacked from an overlay into a whole slot, so that it can be put back.
func (s *Store) adopt() error {
	slot, err := s.Current()
	if errors.Is(err, ErrEmpty) {
		return nil
	} else if err != nil {
		return err
	}
	if info, err := s.root.Lstat(installtree.Binary); err != nil || !info.Mode().IsRegular() {
		return nil //nolint:nilerr // With no binary of its own there is nothing to adopt.
	}
	for _, file := range outside(&slot.Description) {
		switch {
		case file.Path == installtree.Binary:
			err = s.hardLink(file.Path, inSlot(current, file.Path))
		case file.Link == "":
			err = s.copyIfThere(file.Path, inSlot(current, file.Path))
		}
		if err != nil {
			return err
		}
	}
	// The link must not outlast a power cut that its target does not.
	if err := s.sync(); err != nil {
		return err
	}
	return s.symlink(binaryLink, installtree.Binary)
}

// Align makes the units and links those of the current release, and removes those that only the
// spare release has. That is on the disk before it returns, so a trial's mark outlasts the need for it.
func (s *Store) Align() error { return errors.Join(s.align(), s.sync()) }

func (s *Store) align() error {
	slot, err := s.Current()
	if err != nil {
		return err
	}
	if !s.onTrial() && !s.linked() && s.exists(installtree.Binary) {
		// The release was unpacked in place, and its slot has no copies to go by.
		return nil
	}
	files := outside(&slot.Description)
	// The links that enable units sort after the units, so a unit is never enabled before it is there.
	for _, file := range files {
		switch {
		case file.Path == installtree.Binary:
			err = s.symlink(binaryLink, file.Path)
		case file.Link != "":
			err = s.symlink(file.Link, file.Path)
		default:
			err = s.copyIfThere(inSlot(current, file.Path), file.Path)
		}
		if err != nil {
			return err
		}
	}
	other, err := s.read(spare)
	if err != nil {
		return nil //nolint:nilerr // A spare that is not a whole release was never in use.
	}
	for _, file := range outside(&other.Description) {
		if !slices.ContainsFunc(files, func(kept releaseinfo.File) bool { return kept.Path == file.Path }) {
			if err := s.removeAll(file.Path); err != nil {
				return err
			}
		}
	}
	return nil
}
