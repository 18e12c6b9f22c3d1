package etcd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
)

// checkFiles reads a database and any write-ahead logs, and says which is damaged. It changes nothing.
func checkFiles(database string, logDirs []string) (damage string, err error) {
	if err := checkDatabase(database); err != nil {
		return blame("its database", err)
	}
	for _, dir := range logDirs {
		// This checks each record's CRC, and passes over a torn end, which etcd repairs.
		if _, err := wal.ValidSnapshotEntries(zap.NewNop(), dir); err != nil {
			return blame("its write-ahead log", err)
		}
	}
	return "", nil
}

// blame takes an error for damage only if the content is at fault, and not the system or another process.
func blame(what string, err error) (string, error) {
	if errors.As(err, new(*fs.PathError)) || errors.As(err, new(syscall.Errno)) || errors.Is(err, bolterrors.ErrTimeout) {
		return "", err
	}
	return fmt.Sprintf("%s cannot be read (%.200s)", what, err), nil
}

// checkDatabase leaves the file open until the process ends. Its lock keeps an etcd from writing the log while that is read.
func checkDatabase(file string) error {
	const lockWait = 5 * time.Second
	db, err := bolt.Open(file, 0o400, &bolt.Options{ReadOnly: true, Timeout: lockWait})
	if err != nil {
		return err
	}
	tx, err := db.Begin(false)
	if err != nil {
		return err
	}
	if info, err := os.Stat(file); err != nil {
		return err
	} else if info.Size() < tx.Size() {
		return errors.New("the file is cut short")
	}
	if err := <-tx.Check(); err != nil {
		return err
	}
	if members := tx.Bucket(schema.Members.Name()); members == nil || members.Stats().KeyN == 0 {
		// etcd makes an empty file in the place of one that is lost.
		return errors.New("it is empty")
	}
	return nil
}
