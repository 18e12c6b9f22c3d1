// Package mounts remembers which mount holds each of a node's folders, so that the empty folder below
// a mount that is missing is not taken for a new one.
package mounts

import (
	"fmt"
	"slices"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Locate returns the folders with the mounts that hold them now.
func Locate(m *machine.Machine, folders ...state.Folder) []state.Folder {
	points := mounted(m)
	folders = slices.Clone(folders)
	for i, folder := range folders {
		folders[i].Mount = deepest(points, resolve(m, folder.Path))
	}
	return folders
}

// Check refuses if a mount is missing that held one of these folders.
func Check(m *machine.Machine, f state.Record[[]state.Folder], folders ...state.Folder) error {
	stored, err := f.Read(m)
	if err != nil {
		return err
	}
	points := mounted(m)
	for _, was := range stored {
		wanted := slices.ContainsFunc(folders, func(folder state.Folder) bool { return folder.Path == was.Path })
		if wanted && was.Mount != "" && !slices.Contains(points, was.Mount) {
			return fmt.Errorf("%s is not mounted, and the node keeps %s there; mount it. "+
				"If that folder has moved for good, remove %s", was.Mount, was.Path, f.Path)
		}
	}
	return nil
}

// CheckPlanned refuses if the host is set to mount something over one of these folders, and has not.
// What is written there now would be hidden when it does.
func CheckPlanned(m *machine.Machine, folders ...state.Folder) error {
	now := mounted(m)
	points := pending(m, now)
	if len(points) == 0 {
		return nil
	}
	for _, folder := range folders {
		name := resolve(m, folder.Path)
		if point := deepest(points, name); len(point) > len(deepest(now, name)) {
			return fmt.Errorf("%s is not mounted yet, and would hide what is written to %s; "+
				"mount it, or take it out of /etc/fstab or disable its mount unit", point, folder.Path)
		}
	}
	return nil
}

// Covered returns the first of the folders on which something has been mounted since it was located, as it is now.
func Covered(m *machine.Machine, stored ...state.Folder) (state.Folder, bool) {
	for i, now := range Locate(m, stored...) {
		if len(now.Mount) > len(stored[i].Mount) {
			return now, true
		}
	}
	return state.Folder{}, false
}
