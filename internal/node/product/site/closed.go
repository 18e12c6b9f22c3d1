package site

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/site/edits"
)

// errBeingWritten says that a file is not whole yet. Half a NetworkPolicy is a valid one that admits everyone.
var errBeingWritten = errors.New("it is still open for writing")

// openClosed opens a regular file that no process has open for writing.
func openClosed(m *machine.Machine, name string) (*os.File, error) {
	// Opening a pipe would block.
	if info, err := os.Stat(m.Path(name)); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file; move it out")
	}
	file, err := os.Open(m.Path(name))
	if err == nil && hasWriter(file) {
		file.Close()
		return nil, errBeingWritten
	}
	return file, err
}

// hasWriter asks for a read lease, which the kernel refuses while anyone has the file open for writing.
// Unlike inotify, that also knows of a writer who began before we looked.
func hasWriter(file *os.File) bool {
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		// Given back at once, since it would hold up the next writer. Closing the file does that too.
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	}
	// A network file system also refuses a lease that its server has not delegated.
	var disk unix.Statfs_t
	return errors.Is(err, unix.EAGAIN) && unix.Fstatfs(int(file.Fd()), &disk) == nil &&
		!slices.Contains([]uint32{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC}, uint32(disk.Type))
}

func versionOf(info os.FileInfo) string { return fmt.Sprint(info.Size(), info.ModTime().UnixNano()) }

// ReadClosed returns a file as its writer left it.
func ReadClosed(m *machine.Machine, name string) (*edits.Copy, error) {
	file, err := openClosed(m, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	before, err := file.Stat()
	if err != nil {
		return nil, err
	} else if before.Size() > edits.MaxText {
		return nil, fmt.Errorf("it is larger than %d MiB; split it", edits.MaxText>>20)
	}
	text, err := io.ReadAll(io.LimitReader(file, edits.MaxText))
	if err != nil {
		return nil, err
	}
	// A writer may have come while we read.
	open := hasWriter(file)
	if after, err := file.Stat(); err != nil {
		return nil, err
	} else if open || versionOf(after) != versionOf(before) {
		return nil, errBeingWritten
	}
	return &edits.Copy{Text: text, Modified: before.ModTime()}, nil
}
