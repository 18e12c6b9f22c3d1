// Package etcd saves and restores the data of a node's own etcd.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"hyperpack/internal/node/machine"
)

// SnapshotDir holds copies of etcd's data, taken while it was stopped.
const SnapshotDir = machine.StateDir + "/etcd-snapshots"

// member is the folder, in etcd's data folder, that holds everything. The data folder itself may be
// a mount point, which cannot be renamed.
const member = "member"

// SnapshotOf returns the place of the data as it was when this release was left.
func SnapshotOf(releaseID string) string { return filepath.Join(SnapshotDir, releaseID[:12]) }

// Save copies the data of an etcd that is stopped.
func Save(ctx context.Context, m *machine.Machine, dataDir, snapshot string) error {
	if err := os.MkdirAll(m.Path(filepath.Dir(snapshot)), 0o700); err != nil {
		return err
	}
	if err := replaceFolder(ctx, m, filepath.Join(dataDir, member), snapshot); err != nil {
		return fmt.Errorf("saving etcd's data: %w", err)
	}
	return nil
}

// Restore puts a snapshot in the place of the data.
func Restore(ctx context.Context, m *machine.Machine, snapshot, dataDir string) error {
	if err := replaceFolder(ctx, m, snapshot, filepath.Join(dataDir, member)); err != nil {
		return fmt.Errorf("restoring etcd's data: %w", err)
	}
	return nil
}

// replaceFolder makes one folder a copy of another, in one step.
func replaceFolder(ctx context.Context, m *machine.Machine, from, to string) error {
	aside := to + ".new"
	if err := os.RemoveAll(m.Path(aside)); err != nil {
		return err
	}
	// etcd's logs are mostly room that it has set aside.
	_, err := m.Run(ctx, "cp", "--archive", "--sparse=always", "--", m.Path(from), m.Path(aside))
	if err == nil {
		err = m.SyncDisk(aside)
	}
	if err == nil && m.Exists(to) {
		err = unix.Renameat2(unix.AT_FDCWD, m.Path(aside), unix.AT_FDCWD, m.Path(to), unix.RENAME_EXCHANGE)
	} else if err == nil {
		err = os.Rename(m.Path(aside), m.Path(to))
	}
	return errors.Join(err, os.RemoveAll(m.Path(aside)), m.SyncDisk(filepath.Dir(to)))
}

// Prune removes every snapshot but one.
func Prune(m *machine.Machine, keep string) (err error) {
	snapshots := m.Glob(SnapshotDir + "/*")
	for _, snapshot := range snapshots {
		if snapshot != keep {
			err = errors.Join(err, os.RemoveAll(m.Path(snapshot)))
		}
	}
	return err
}
