package machine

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
	// RootLock is held by an install into a mounted image: it is the root folder itself.
	RootLock Lock = "/"
)

// ErrLocked says that another process holds the lock.
var ErrLocked = errors.New("another hyperkube node command is at work")

// TryLock takes the lock if it is free. Closing the file frees it.
func (m *Machine) TryLock(lock Lock) (*os.File, error) { return m.lock(lock, unix.LOCK_NB) }

// Hold waits for a lock that is only ever held for a moment.
func (m *Machine) Hold(lock Lock) (*os.File, error) { return m.lock(lock, 0) }

func (m *Machine) lock(lock Lock, flags int) (*os.File, error) {
	path := m.Path(string(lock))
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	}
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|flags); err != nil {
		file.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, ErrLocked
		}
		return nil, err
	}
	return file, nil
}

// WaitForLock takes the lock, and says so once if it has to wait for it.
func (m *Machine) WaitForLock(ctx context.Context, lock Lock) (*os.File, error) {
	for first := true; ; first = false {
		file, err := m.TryLock(lock)
		if !errors.Is(err, ErrLocked) {
			return file, err
		}
		if first {
			m.Notef("%v; waiting for it", err)
		}
		if err := m.Clock.Sleep(ctx, pollInterval); err != nil {
			return nil, err
		}
	}
}
