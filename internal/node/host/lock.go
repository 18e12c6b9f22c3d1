package host

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Lock is a file or folder that one process holds at a time. The kernel frees it when that process dies.
type Lock string

const (
	// NodeLock is held by whatever changes the node: install, rollback, configure, reset, a restart by the monitor.
	NodeLock Lock = "/run/hyperkube/node.lock"
	// ImagesLock is held while images are loaded.
	ImagesLock Lock = "/run/hyperkube/images.lock"
)

// ErrLocked says that another process holds the lock.
var ErrLocked = errors.New("another hyperkube node command is at work")

// Try takes the lock if it is free. Closing the file frees it.
func (l Lock) Try() (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(string(l)), 0o755); err != nil {
		return nil, err
	}
	file, err := os.Open(string(l))
	if errors.Is(err, fs.ErrNotExist) {
		file, err = os.OpenFile(string(l), os.O_RDONLY|os.O_CREATE, 0o600)
	}
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		file.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, ErrLocked
		}
		return nil, err
	}
	return file, nil
}

// Wait takes the lock, and says so once if it has to wait for it.
func (l Lock) Wait(ctx context.Context, notef Notef) (*os.File, error) {
	for first := true; ; first = false {
		file, err := l.Try()
		if !errors.Is(err, ErrLocked) {
			return file, err
		}
		if first {
			notef("%v; waiting for it", err)
		}
		if err := Sleep(ctx, pollInterval); err != nil {
			return nil, err
		}
	}
}

// Notef tells the user of progress, a line at a time.
type Notef func(format string, args ...any)
