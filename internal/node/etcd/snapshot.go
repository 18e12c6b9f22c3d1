// Package etcd saves and restores the data of the etcd that hyperkube runs on a node.
package etcd

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/etcdrestore"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

const (
	tagPrefix = state.SnapshotDir + "/tag-"
	// asideSuffix marks a folder that is being made.
	asideSuffix = ".new"
)

// Member returns the folder that holds all of etcd's data. The data folder above it may be a mount
// point, which cannot be renamed.
func Member(dataDir string) string { return path.Join(dataDir, "member") }

// Database returns etcd's database file.
func Database(dataDir string) string { return Member(dataDir) + "/snap/db" }

// Folders returns all that etcd and a restore make in a data folder.
func Folders(dataDir string) []string {
	return []string{Member(dataDir), Member(dataDir) + asideSuffix}
}

// SnapshotOf returns where an installer keeps the data as it was when this release was left.
func SnapshotOf(slot *installed.Slot) string { return path.Join(state.SnapshotDir, slot.ID[:12]) }

// SnapshotOfTag is SnapshotOf for a release that a package has replaced, of which only the tag is known.
func SnapshotOfTag(tag string) string { return tagPrefix + url.PathEscape(tag) }

// Find returns the latest snapshot from a release, or "".
func Find(m *machine.Machine, slot *installed.Slot) (latest string) {
	var newest fs.FileInfo
	for _, snapshot := range []string{SnapshotOf(slot), SnapshotOfTag(slot.Release.Tag)} {
		if info, err := os.Stat(m.Path(snapshot)); err == nil && (newest == nil || info.ModTime().After(newest.ModTime())) {
			latest, newest = snapshot, info
		}
	}
	return latest
}

// Save copies the data of an etcd that is stopped, whole or not at all.
type Save struct{ DataDir, Snapshot string }

func (a Save) String() string { return "save etcd's data in " + a.Snapshot }

// Do implements machine.Action.
func (a Save) Do(ctx context.Context, m *machine.Machine) error {
	m.Notef("saving etcd's data in %s", a.Snapshot)
	err := withAside(m, a.Snapshot, func(aside string) error {
		// The snapshots hold every Secret.
		if err := errors.Join(os.MkdirAll(m.Path(state.Dir), 0o755), os.MkdirAll(m.Path(state.SnapshotDir), 0o700)); err != nil {
			return err
		}
		if err := copyFolder(ctx, m, Member(a.DataDir), aside); err != nil {
			return err
		}
		if err := os.Chtimes(m.Path(aside), m.Clock.Now(), m.Clock.Now()); err != nil {
			return err
		}
		return errors.Join(putInPlace(m.Path(aside), m.Path(a.Snapshot)), machine.SyncFile(m.Path(state.Dir)))
	})
	if err != nil {
		return fmt.Errorf("saving etcd's data: %w", err)
	}
	return nil
}

// Restore replaces the data of an etcd that is stopped by a snapshot's, whole or not at all. The
// revision rises, so that the cluster's clients notice and list everything anew.
type Restore struct {
	Snapshot, DataDir string
	// Reader is the host's path of the hyperkube that will run on the data.
	Reader string
	// Keep, if set, is a free name in DataDir for the data that is replaced.
	Keep string
}

func (a Restore) String() string { return "restore etcd's data from " + a.Snapshot }

// Do implements machine.Action.
func (a Restore) Do(ctx context.Context, m *machine.Machine) error {
	m.Notef("restoring etcd's data from %s", a.Snapshot)
	err := withAside(m, Member(a.DataDir), func(aside string) error {
		request := etcdrestore.Request{
			Copy: m.Path(aside + "/copy"), Output: m.Path(aside + "/output"), Abandoned: m.Path(a.DataDir), Reader: a.Reader,
		}
		input, err := json.Marshal(request)
		if err := errors.Join(err, os.MkdirAll(request.Copy, 0o700)); err != nil {
			return err
		}
		if err := copyFolder(ctx, m, a.Snapshot, Member(aside+"/copy")); err != nil {
			return err
		}
		if _, err := m.RunComponent(ctx, bytes.NewReader(input), component.Etcd, etcdrestore.Verb); err != nil {
			return err
		}
		restored := Member(request.Output)
		if a.Keep != "" {
			// The exchange then leaves the replaced data there, and never where it would be removed.
			if err := os.Rename(restored, m.Path(a.Keep)); err != nil {
				return err
			}
			restored = m.Path(a.Keep)
		}
		return putInPlace(restored, m.Path(Member(a.DataDir)))
	})
	if err != nil {
		return fmt.Errorf("restoring etcd's data from %s: %w", a.Snapshot, err)
	}
	return nil
}

// Prune removes every snapshot but one.
type Prune struct{ Keep string }

func (Prune) String() string { return "remove the older snapshots" }

// Do implements machine.Action.
func (a Prune) Do(_ context.Context, m *machine.Machine) error {
	return prune(m, state.SnapshotDir+"/*", a.Keep)
}

func prune(m *machine.Machine, pattern string, keep ...string) error {
	for _, snapshot := range m.Glob(pattern) {
		if slices.Contains(keep, snapshot) {
			continue
		}
		// A snapshot that is half removed must not keep its name.
		if err := withAside(m, snapshot, func(aside string) error {
			return os.Rename(m.Path(snapshot), m.Path(aside))
		}); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// withAside gives work a free name beside a folder, and removes what it leaves there.
func withAside(m *machine.Machine, folder string, work func(aside string) error) error {
	aside := folder + asideSuffix
	if err := os.RemoveAll(m.Path(aside)); err != nil {
		return err
	}
	return errors.Join(work(aside), os.RemoveAll(m.Path(aside)))
}

func copyFolder(ctx context.Context, m *machine.Machine, from, to string) error {
	// etcd's write-ahead logs are mostly preallocated space.
	_, err := m.Run(ctx, "cp", "--archive", "--sparse=always", "--", m.Path(from), m.Path(to))
	return err
}

// putInPlace renames a folder atomically and durably.
// If the new name exists, the two are exchanged.
func putInPlace(folder, name string) error {
	err := filepath.WalkDir(folder, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type()&fs.ModeSymlink != 0 {
			return err
		}
		return machine.SyncFile(file)
	})
	if err != nil {
		return err
	}
	if err = unix.Renameat2(unix.AT_FDCWD, folder, unix.AT_FDCWD, name, unix.RENAME_EXCHANGE); errors.Is(err, unix.ENOENT) {
		err = unix.Rename(folder, name)
	}
	if err != nil {
		return &os.LinkError{Op: "rename", Old: folder, New: name, Err: err}
	}
	return machine.SyncFile(filepath.Dir(name))
}
