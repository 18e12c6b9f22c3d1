// Package foldertar streams a folder as a part of a tar archive, and back, in flat memory. It keeps owners, modes, times,
// extended attributes, links, pipes and holes, and leaves out sockets and devices. It never follows a link in the folder.
//
// A part begins with the folder's own entry, has each folder's contents right after it, and ends with the empty file NAME.end.
package foldertar

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const (
	endSuffix = ".end"
	// changedNote is the comment of the last entry, if the folder changed while it was read.
	changedNote = "changed while it was read"
	maxDepth    = 500
	blockSize   = 512
)

// item is one entry of a folder that may be changing.
type item struct {
	name string
	stat unix.Stat_t
	// parent is open, and has the item as base.
	parent int
	base   string
}

func (i item) is(kind uint32) bool { return i.stat.Mode&unix.S_IFMT == kind }

// open returns nil if the item has been removed, or replaced by one of another kind.
func (i *item) open() (*os.File, error) {
	kind := i.stat.Mode & unix.S_IFMT
	fd, err := unix.Openat(i.parent, i.base, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENXIO) {
		return nil, nil
	} else if err != nil {
		return nil, &os.PathError{Op: "open", Path: i.name, Err: err}
	}
	file := os.NewFile(uintptr(fd), i.name)
	if err := unix.Fstat(fd, &i.stat); err != nil || !i.is(kind) {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// walk visits dir under this name, and then all that is in it.
func walk(ctx context.Context, dir, name string, visit func(item) error) error {
	top, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer top.Close()
	return descend(ctx, item{name: name, parent: int(top.Fd()), base: "."}, 0, visit)
}

func descend(ctx context.Context, i item, depth int, visit func(item) error) error {
	switch err := unix.Fstatat(i.parent, i.base, &i.stat, unix.AT_SYMLINK_NOFOLLOW); {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, unix.ENOENT):
		return nil
	case err != nil:
		return &os.PathError{Op: "stat", Path: i.name, Err: err}
	case !i.is(unix.S_IFDIR):
		return visit(i)
	case depth >= maxDepth:
		return fmt.Errorf("%.200s… is more than %d folders deep", i.name, maxDepth)
	}
	folder, err := i.open()
	if folder == nil {
		return err
	}
	defer folder.Close()
	i.parent, i.base = int(folder.Fd()), "."
	for err = visit(i); err == nil; {
		var bases []string
		bases, err = folder.Readdirnames(256)
		for _, base := range bases {
			if err := descend(ctx, item{name: i.name + "/" + base, parent: i.parent, base: base}, depth+1, visit); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) || errors.Is(err, unix.ENOENT) {
			return nil
		}
	}
	return err
}

// Size returns the room that a folder takes on its disk.
func Size(ctx context.Context, dir string) (size int64, err error) {
	err = walk(ctx, dir, dir, func(i item) error {
		share := int64(1)
		if !i.is(unix.S_IFDIR) {
			share = max(1, int64(i.stat.Nlink))
		}
		size += i.stat.Blocks * blockSize / share
		return nil
	})
	return size, err
}

// fingerprint sums the names, sizes and times of items, in any order.
type fingerprint struct {
	seed maphash.Seed
	sum  uint64
}

func (f *fingerprint) add(i item) error {
	type facts struct {
		name  string
		size  int64
		ctime unix.Timespec
	}
	f.sum += maphash.Comparable(f.seed, facts{i.name, i.stat.Size, i.stat.Ctim})
	return nil
}
