package outdir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/google/renameio/v2"
)

// Commit makes the added files the folder's release, and returns the stale files that it removed.
// All that can be slow or can fail comes first; the switch itself is a run of renames, which is
// undone if one of them fails.
func (f *Folder) Commit() (removed []string, err error) {
	var changed []output
	for _, file := range f.Files() {
		if out := f.files[file.Path]; out.staged != "" {
			if err := f.checkReplaceable(file); err != nil {
				return nil, err
			}
			changed = append(changed, out)
		}
	}
	removed = f.stale()
	if len(changed)+len(removed) > 0 {
		if err := f.exchange(changed, removed); err != nil {
			return nil, err
		}
	}
	if err := os.Remove(f.path(journalName)); !errors.Is(err, fs.ErrNotExist) {
		return removed, err
	}
	return removed, nil
}

// stale returns the files that hyperpack wrote and that the new release lacks.
func (f *Folder) stale() []string {
	stale := slices.DeleteFunc(slices.Clone(f.owned.discarded), func(path string) bool { _, kept := f.files[path]; return kept })
	for _, file := range f.owned.written {
		if _, kept := f.files[file.Path]; kept || slices.Contains(stale, file.Path) {
			continue
		}
		if f.holds(file) {
			stale = append(stale, file.Path)
		} else if _, err := os.Lstat(f.path(file.Path)); err == nil {
			f.progress.Notef("%s is no longer part of the release, but was left because it has been changed.", f.path(file.Path))
		}
	}
	return stale
}

func (f *Folder) exchange(changed []output, removed []string) (err error) {
	var undo []func() error
	defer func() {
		if err != nil {
			for _, step := range slices.Backward(undo) {
				err = errors.Join(err, step())
			}
		}
	}()
	if _, err := os.Stat(f.path(journalName)); err != nil {
		undo = append(undo, func() error { return os.RemoveAll(f.path(journalName)) })
	}
	if err := f.writeJournal(); err != nil {
		return err
	}
	backup := func(kind string, i int) string { return filepath.Join(f.path(stagingName), fmt.Sprint(kind, i)) }
	restores := make([]func() error, len(changed))
	for i, out := range changed {
		made, err := makeDirs(filepath.Dir(f.path(out.Path)))
		for _, dir := range made {
			undo = append(undo, func() error { return os.Remove(dir) })
		}
		if err != nil {
			return err
		}
		// A second name for the old file also spares the rename the slow work of freeing it.
		restores[i] = func() error { return os.Rename(backup("old", i), f.path(out.Path)) }
		if err := os.Link(f.path(out.Path), backup("old", i)); errors.Is(err, fs.ErrNotExist) {
			restores[i] = func() error { return os.Remove(f.path(out.Path)) }
		}
	}
	for i, out := range changed {
		if err := os.Rename(out.staged, f.path(out.Path)); err != nil {
			return err
		}
		undo = append(undo, restores[i])
	}
	for i, name := range removed {
		if err := os.Rename(f.path(name), backup("stale", i)); err != nil {
			return err
		}
		undo = append(undo, func() error { return os.Rename(backup("stale", i), f.path(name)) })
	}
	for _, name := range removed {
		// Rmdir takes only a folder that is empty.
		for dir := path.Dir(name); dir != "." && syscall.Rmdir(f.path(dir)) == nil; {
			dir = path.Dir(dir)
		}
	}
	return nil
}

func (f *Folder) writeJournal() error {
	journal, err := json.Marshal(slices.Concat(f.owned.written, f.Files()))
	if err != nil {
		return err
	}
	return renameio.WriteFile(f.path(journalName), journal, 0o644, renameio.WithTempDir(f.path(stagingName)))
}
