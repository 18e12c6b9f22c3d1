package etcd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// newLog is what etcd preallocates for a new write-ahead log.
const newLog = 128 << 20

// Need is room that is wanted in a folder.
type Need struct {
	// For completes "N MiB are needed for".
	For, Dir string
	Bytes    int64
	Space    machine.Space
}

// Needs returns the room that it takes to save a data folder, and to restore it or another snapshot,
// if one is named. It returns nothing while etcd has stored nothing.
func Needs(m *machine.Machine, dataDir, other string) ([]Need, error) {
	if !m.Exists(Member(dataDir)) {
		return nil, nil
	}
	var restore int64
	for _, folder := range []string{Member(dataDir), cmp.Or(other, Member(dataDir))} {
		// A restore works on a copy of the snapshot, from which it makes a second database.
		restore = max(restore, sizeOf(m, folder)+sizeOf(m, folder+"/snap/db")+newLog)
	}
	snapshots, err := m.Space(state.SnapshotDir)
	own, ownErr := m.Space(dataDir)
	return []Need{
		{For: "a snapshot of etcd", Dir: state.SnapshotDir, Bytes: sizeOf(m, Member(dataDir)), Space: snapshots},
		{For: "going back to a snapshot", Dir: dataDir, Bytes: restore, Space: own},
	}, errors.Join(err, ownErr)
}

// sizeOf ignores files that a running etcd removes meanwhile.
func sizeOf(m *machine.Machine, folder string) (size int64) {
	_ = filepath.Walk(m.Path(folder), func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			const block = 512
			size += info.Sys().(*syscall.Stat_t).Blocks * block
		}
		return nil
	})
	return size
}

// CheckRoom fails if a disk is too small. Needs that share a disk are summed.
func CheckRoom(needs []Need) error {
	total, uses := map[uint64]int64{}, map[uint64]string{}
	for _, need := range needs {
		device := need.Space.Device
		if uses[device] != "" {
			uses[device] += ", "
		}
		total[device] += need.Bytes
		uses[device] += fmt.Sprintf("%d for %s in %s", mebibytes(need.Bytes), need.For, need.Dir)
	}
	for _, need := range needs {
		if device := need.Space.Device; total[device] > need.Space.Free {
			return fmt.Errorf("the disk of %s has %d MiB free and needs %d (%s); free some space there and try again",
				need.Dir, need.Space.Free>>20, mebibytes(total[device]), uses[device])
		}
	}
	return nil
}

func mebibytes(size int64) int64 { return (size + 1<<20 - 1) >> 20 }
