package foldertar

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	xattrPrefix  = "SCHILY.xattr."
	sparsePrefix = "GNU.sparse."
	// standIn takes the place of sparsePrefix while archive/tar writes a header, since that drops such records.
	standIn = "GNU_sparse."
	// maxExtents keeps a file's map below the 1 MiB that archive/tar reads. Later holes are stored as zeros.
	maxExtents = 20_000
)

// Write writes dir as the part with this name. A file that shrinks meanwhile is filled up with zeros.
func Write(ctx context.Context, to io.Writer, dir, name string) error {
	w := writer{to: to, links: map[inode]string{}, buffer: make([]byte, 256<<10)}
	before := fingerprint{seed: maphash.MakeSeed()}
	after := before
	if err := walk(ctx, dir, name, func(i item) error { return errors.Join(before.add(i), w.write(i)) }); err != nil {
		return err
	}
	if err := walk(ctx, dir, name, after.add); err != nil {
		return err
	}
	end := &tar.Header{Name: name + endSuffix, Typeflag: tar.TypeReg, Mode: 0o600}
	if before != after {
		end.PAXRecords = map[string]string{"comment": changedNote}
	}
	return w.header(end)
}

type writer struct {
	to io.Writer
	// links holds the first name of each file that has several.
	links  map[inode]string
	buffer []byte
}

// inode has the time too, since a number is used again once its file is gone.
type inode struct {
	device, number uint64
	modified       unix.Timespec
}

func (w *writer) write(i item) error {
	switch {
	case i.is(unix.S_IFDIR):
		header := headerOf(i, tar.TypeDir)
		header.Name += "/"
		return w.withXattrs(header, i.parent)
	case i.is(unix.S_IFREG):
		return w.file(i)
	case i.is(unix.S_IFIFO):
		return w.header(headerOf(i, tar.TypeFifo))
	case i.is(unix.S_IFLNK):
		n, err := unix.Readlinkat(i.parent, i.base, w.buffer)
		if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EINVAL) {
			return nil
		} else if err != nil {
			return &os.PathError{Op: "readlink", Path: i.name, Err: err}
		}
		header := headerOf(i, tar.TypeSymlink)
		header.Linkname = string(w.buffer[:n])
		return w.header(header)
	}
	return nil
}

func headerOf(i item, kind byte) *tar.Header {
	return &tar.Header{
		Name: i.name, Typeflag: kind, Mode: int64(i.stat.Mode & 0o7777), Uid: int(i.stat.Uid), Gid: int(i.stat.Gid),
		ModTime: time.Unix(i.stat.Mtim.Unix()), PAXRecords: map[string]string{},
	}
}

func (w *writer) header(header *tar.Header) error {
	var block bytes.Buffer
	header.Format = tar.FormatPAX
	if err := tar.NewWriter(&block).WriteHeader(header); err != nil {
		return fmt.Errorf("%s: %w", header.Name, err)
	}
	data := block.Bytes()
	if header.PAXRecords[standIn+"major"] != "" {
		// The records are sorted, so these three come before any that has a name in it.
		copy(data[blockSize:], bytes.Replace(data[blockSize:], []byte(standIn), []byte(sparsePrefix), 3))
	}
	_, err := w.to.Write(data)
	return err
}

func (w *writer) withXattrs(header *tar.Header, fd int) error {
	n, err := unix.Flistxattr(fd, w.buffer[:64<<10])
	if err != nil && !errors.Is(err, unix.ENOTSUP) {
		return &os.PathError{Op: "listxattr", Path: header.Name, Err: err}
	}
	for key := range strings.SplitSeq(string(w.buffer[:max(n, 0)]), "\x00") {
		// The label is the machine's own, and a record's key cannot hold "=".
		if key == "" || key == "security.selinux" || strings.Contains(key, "=") {
			continue
		}
		if n, err := unix.Fgetxattr(fd, key, w.buffer[:64<<10]); err == nil {
			header.PAXRecords[xattrPrefix+key] = string(w.buffer[:n])
		} else if !errors.Is(err, unix.ENODATA) {
			return &os.PathError{Op: "getxattr", Path: header.Name, Err: err}
		}
	}
	return w.header(header)
}

func (w *writer) file(i item) error {
	file, err := i.open()
	if file == nil {
		return err
	}
	defer file.Close()
	header := headerOf(i, tar.TypeReg)
	if id := (inode{uint64(i.stat.Dev), i.stat.Ino, i.stat.Mtim}); w.links[id] != "" { //nolint:unconvert // Its type depends on the processor.
		header.Typeflag, header.Linkname = tar.TypeLink, w.links[id]
		return w.header(header)
	} else if i.stat.Nlink > 1 {
		w.links[id] = i.name
	}
	extents, sparseMap := []extent{{0, i.stat.Size}}, []byte(nil)
	if i.stat.Blocks*blockSize < i.stat.Size {
		extents = extentsOf(int(file.Fd()), i.stat.Size)
		sparseMap = fmt.Appendln(nil, len(extents))
		for _, e := range extents {
			sparseMap = fmt.Appendf(sparseMap, "%d\n%d\n", e.offset, e.length)
		}
		sparseMap = append(sparseMap, Padding(int64(len(sparseMap)))...)
		header.PAXRecords[standIn+"major"], header.PAXRecords[standIn+"minor"] = "1", "0"
		header.PAXRecords[standIn+"realsize"] = strconv.FormatInt(i.stat.Size, 10)
	}
	header.Size = int64(len(sparseMap))
	for _, e := range extents {
		header.Size += e.length
	}
	if err := w.withXattrs(header, int(file.Fd())); err != nil {
		return err
	}
	if _, err := w.to.Write(sparseMap); err != nil {
		return err
	}
	for _, e := range extents {
		if err := w.extent(file, e); err != nil {
			return err
		}
	}
	_, err = w.to.Write(Padding(header.Size))
	return err
}

// Padding returns the zeros that follow an entry of this size in an archive.
func Padding(size int64) []byte { return make([]byte, -size&(blockSize-1)) }

type extent struct{ offset, length int64 }

func (w *writer) extent(file *os.File, e extent) error {
	for e.length > 0 {
		chunk := w.buffer[:min(e.length, int64(len(w.buffer)))]
		n, err := file.ReadAt(chunk, e.offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		clear(chunk[n:])
		if _, err := w.to.Write(chunk); err != nil {
			return err
		}
		e = extent{e.offset + int64(len(chunk)), e.length - int64(len(chunk))}
	}
	return nil
}

// extentsOf lists where a file has data. The last extent ends at its size, as GNU tar needs, and may be empty.
func extentsOf(fd int, size int64) (extents []extent) {
	var offset int64
	for len(extents) < maxExtents {
		start, err := unix.Seek(fd, offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || err == nil && start >= size {
			return append(extents, extent{size, 0})
		} else if err != nil {
			break
		}
		end, err := unix.Seek(fd, start, unix.SEEK_HOLE)
		if offset = start; err != nil || end >= size {
			break
		}
		extents, offset = append(extents, extent{start, end - start}), end
	}
	return append(extents, extent{offset, size - offset})
}
