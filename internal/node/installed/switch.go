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
func (m *Machine) Switch() error {
	if err := m.adopt(); err != nil {
		return err
	}
	var flags uint
	if m.exists(current) {
		flags = unix.RENAME_EXCHANGE
	}
	if err := m.renameSlot(spare, current, flags); err != nil {
		return err
	}
	return m.Align()
}

// Commit ends a trial: the release that was replaced becomes the previous one.
func (m *Machine) Commit() error {
	if m.exists(spare) {
		if err := m.removeAll(previous); err != nil {
			return err
		}
		if err := m.renameSlot(spare, previous, 0); err != nil {
			return err
		}
	}
	return m.removeAll(path.Join(current, trialMark))
}

// Revert ends a trial by putting back the release that was replaced. Before a switch, it drops the
// staged release.
func (m *Machine) Revert() error {
	if m.onTrial() && m.exists(spare) {
		if err := m.renameSlot(spare, current, unix.RENAME_EXCHANGE); err != nil {
			return err
		}
	}
	return m.Settle()
}

// Settle finishes what an install that was killed left undone. Whichever release is in use stays in
// use. Where there is nothing to finish it writes nothing, so /usr may be read-only.
func (m *Machine) Settle() error {
	if m.onTrial() {
		if err := m.Align(); err != nil {
			return err
		}
		return m.Commit()
	}
	if !m.exists(spare) {
		return nil
	}
	// Its binary goes first, to make room on a full disk.
	if err := m.removeAll(path.Join(spare, binaryName)); err != nil {
		return err
	}
	if m.exists(path.Join(spare, trialMark)) && m.exists(current) {
		if err := m.Align(); err != nil {
			return err
		}
	}
	return m.removeAll(spare)
}

func (m *Machine) onTrial() bool { return m.exists(path.Join(current, trialMark)) }

// linked reports whether the binary is the current slot's.
func (m *Machine) linked() bool {
	target, _ := m.root.Readlink(installtree.Binary)
	return target == binaryLink
}

// adopt turns a release that was unpacked from an overlay into a whole slot, so that it can be put back.
func (m *Machine) adopt() error {
	slot, err := m.Current()
	if errors.Is(err, ErrEmpty) {
		return nil
	} else if err != nil {
		return err
	}
	if info, err := m.root.Lstat(installtree.Binary); err != nil || !info.Mode().IsRegular() {
		return nil //nolint:nilerr // With no binary of its own there is nothing to adopt.
	}
	for _, file := range outside(&slot.Description) {
		switch {
		case file.Path == installtree.Binary:
			err = m.hardLink(file.Path, inSlot(current, file.Path))
		case file.Link == "":
			err = m.copyIfThere(file.Path, inSlot(current, file.Path))
		}
		if err != nil {
			return err
		}
	}
	return m.symlink(binaryLink, installtree.Binary)
}

// Align makes the units and links those of the current release, and removes those that only the
// spare release has.
func (m *Machine) Align() error {
	slot, err := m.Current()
	if err != nil {
		return err
	}
	if !m.onTrial() && !m.linked() && m.exists(installtree.Binary) {
		// The release was unpacked in place, and its slot has no copies to go by.
		return nil
	}
	files := outside(&slot.Description)
	// The links that enable units sort after the units, so a unit is never enabled before it is there.
	for _, file := range files {
		switch {
		case file.Path == installtree.Binary:
			err = m.symlink(binaryLink, file.Path)
		case file.Link != "":
			err = m.symlink(file.Link, file.Path)
		default:
			err = m.copyIfThere(inSlot(current, file.Path), file.Path)
		}
		if err != nil {
			return err
		}
	}
	other, err := m.read(spare)
	if err != nil {
		return nil //nolint:nilerr // A spare that is not a whole release was never in use.
	}
	for _, file := range outside(&other.Description) {
		if !slices.ContainsFunc(files, func(kept releaseinfo.File) bool { return kept.Path == file.Path }) {
			if err := m.removeAll(file.Path); err != nil {
				return err
			}
		}
	}
	return nil
}
