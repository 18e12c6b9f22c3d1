package upgrade

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"hyperpack/internal/node/host"
	"hyperpack/internal/node/installed"
)

// SnapshotDir holds copies of etcd's data, taken while it was stopped.
const SnapshotDir = host.StateDir + "/etcd-snapshots"

// member is the folder, in etcd's data folder, that holds everything. The data folder itself may be
// a mount point, which cannot be renamed.
const member = "member"

// snapshotOf returns the place of the data as it was when this release was left.
func snapshotOf(slot *installed.Slot) string { return filepath.Join(SnapshotDir, slot.ID[:12]) }

func takeSnapshot(ctx context.Context, dataDir, snapshot string) error {
	if err := os.MkdirAll(filepath.Dir(snapshot), 0o700); err != nil {
		return err
	}
	if err := replaceFolder(ctx, filepath.Join(dataDir, member), snapshot); err != nil {
		return fmt.Errorf("saving etcd's data: %w", err)
	}
	return nil
}

func restoreSnapshot(ctx context.Context, snapshot, dataDir string) error {
	if err := replaceFolder(ctx, snapshot, filepath.Join(dataDir, member)); err != nil {
		return fmt.Errorf("restoring etcd's data: %w", err)
	}
	return nil
}

// replaceFolder makes one folder a copy of another, in one step.
func replaceFolder(ctx context.Context, from, to string) error {
	aside := to + ".new"
	if err := os.RemoveAll(aside); err != nil {
		return err
	}
	// etcd's logs are mostly room that it has set aside.
	_, err := host.Run(ctx, "cp", "--archive", "--sparse=always", "--", from, aside)
	if err == nil {
		err = host.SyncDisk(aside)
	}
	if err == nil && host.Exists(to) {
		err = unix.Renameat2(unix.AT_FDCWD, aside, unix.AT_FDCWD, to, unix.RENAME_EXCHANGE)
	} else if err == nil {
		err = os.Rename(aside, to)
	}
	return errors.Join(err, os.RemoveAll(aside), host.SyncDisk(filepath.Dir(to)))
}

// pruneSnapshots removes every snapshot but one.
func pruneSnapshots(keep string) error {
	snapshots, err := filepath.Glob(filepath.Join(SnapshotDir, "*"))
	for _, snapshot := range snapshots {
		if snapshot != keep {
			err = errors.Join(err, os.RemoveAll(snapshot))
		}
	}
	return err
}
