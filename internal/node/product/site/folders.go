package site

import (
	"context"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"hyperpack/internal/node/machine"
)

// SettleTime is how long a file must stay the same before it is read.
const SettleTime = 2 * time.Second

// Folders tells when the files in some folders may have changed. The folders need not exist.
type Folders struct {
	m    *machine.Machine
	dirs []string
	// events is nil if the machine has run out of inotify instances.
	events *os.File
	fd     int
	// watching says that the kernel reports every change.
	watching bool
}

// WatchFolders starts to watch. Call it before the first look at the files, so that no change is missed.
func WatchFolders(m *machine.Machine, dirs ...string) *Folders {
	f := &Folders{m: m, dirs: dirs}
	if fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC); err == nil {
		f.events, f.fd = os.NewFile(uintptr(fd), "inotify"), fd
		f.addWatches()
	}
	return f
}

// addWatches watches each folder, or for a missing one its parent.
func (f *Folders) addWatches() {
	const changes = unix.IN_CREATE | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB | unix.IN_MOVE | unix.IN_DELETE | unix.IN_DELETE_SELF | unix.IN_MOVE_SELF
	f.watching = true
	for _, dir := range f.dirs {
		_, parentErr := unix.InotifyAddWatch(f.fd, f.m.Path(path.Dir(dir)), unix.IN_CREATE|unix.IN_MOVED_TO)
		if _, err := unix.InotifyAddWatch(f.fd, f.m.Path(dir), changes); parentErr != nil || err != nil && !os.IsNotExist(err) {
			f.watching = false
		}
	}
}

// Wait returns after a change, or after limit. The limit also covers what the kernel does not report,
// such as an edit behind a symbolic link or on another machine.
func (f *Folders) Wait(ctx context.Context, limit time.Duration) error {
	if f.events != nil {
		defer f.addWatches()
	}
	if !f.watching || limit <= SettleTime {
		return f.m.Clock.Sleep(ctx, min(limit, SettleTime))
	}
	if err := f.events.SetReadDeadline(time.Now().Add(limit)); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = f.events.SetReadDeadline(time.Now()) })()
	// Which file it was does not matter, nor whether the time ran out: the caller looks at all of them.
	_, _ = f.events.Read(make([]byte, 16<<10))
	return context.Cause(ctx)
}

// Close stops watching.
func (f *Folders) Close() {
	if f.events != nil {
		f.events.Close()
	}
}
