package foldertar

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Copy passes on the part with this name, and reads no further. It refuses what Extract would. It reports whether the
// folder changed while the part was written.
func Copy(to io.Writer, from io.Reader, name string) (changed bool, err error) {
	return scan(io.TeeReader(from, to), name, func(*tar.Header, int, io.Reader) error { return nil })
}

// scan visits each entry with the number of folders above it. An entry's parent is always a folder of the same part that
// is still being read, so no entry can be outside the part, or behind a link.
func scan(from io.Reader, name string, visit func(header *tar.Header, depth int, data io.Reader) error) (changed bool, err error) {
	archive := tar.NewReader(from)
	inside := func(other string) bool { return strings.HasPrefix(other, name+"/") && path.Clean(other) == other }
	var folders []string
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return false, io.ErrUnexpectedEOF
		} else if err != nil {
			return false, err
		}
		header.Name = strings.TrimSuffix(header.Name, "/")
		depth := slices.Index(folders, path.Dir(header.Name)) + 1
		switch kind := header.Typeflag; {
		case len(folders) == 0 && header.Name == name && kind == tar.TypeDir:
		case len(folders) > 0 && header.Name == name+endSuffix && header.Size == 0:
			return header.PAXRecords["comment"] == changedNote, nil
		case !inside(header.Name) || depth == 0 || depth > maxDepth || kind == tar.TypeLink && !inside(header.Linkname):
			return false, fmt.Errorf("%.200q does not belong in the folder %s", header.Name, name)
		case !slices.Contains([]byte{tar.TypeDir, tar.TypeReg, tar.TypeLink, tar.TypeSymlink, tar.TypeFifo}, kind):
			return false, fmt.Errorf("%.200q is a device, or of an unknown kind", header.Name)
		}
		if folders = folders[:depth]; header.Typeflag == tar.TypeDir {
			folders = append(folders, header.Name)
		}
		if err := visit(header, depth, archive); err != nil {
			return false, fmt.Errorf("%.200s: %w", header.Name, err)
		}
	}
}

// Extract makes dir, which must not exist, from the part with this name. It reads no further.
func Extract(from io.Reader, name, dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	e := extractor{root: root, name: name, buffer: make([]byte, 256<<10)}
	_, err = scan(from, name, e.add)
	return errors.Join(err, e.leave(0))
}

type extractor struct {
	root *os.Root
	name string
	// folders are open, from the top down.
	folders []openFolder
	buffer  []byte
}

type openFolder struct {
	file   *os.File
	header *tar.Header
}

func (e *extractor) relative(name string) string { return "." + strings.TrimPrefix(name, e.name) }

// leave closes the folders below a depth. Only now do they get their times, and default ACLs that new files would inherit.
func (e *extractor) leave(depth int) (err error) {
	for _, folder := range slices.Backward(e.folders[depth:]) {
		fd := int(folder.file.Fd())
		err = errors.Join(err, setAttributes(fd, folder.header), setTime(fd, ".", folder.header), folder.file.Close())
	}
	e.folders = e.folders[:depth]
	return err
}

func (e *extractor) add(header *tar.Header, depth int, data io.Reader) error {
	if depth == 0 {
		top, err := e.root.Open(".")
		if err == nil {
			e.folders = append(e.folders, openFolder{top, header})
		}
		return err
	}
	if err := e.leave(depth); err != nil {
		return err
	}
	parent := int(e.folders[depth-1].file.Fd())
	err := e.create(parent, header, data)
	// A folder that changes while it is read can list a name twice.
	if errors.Is(err, unix.EEXIST) {
		if header.Typeflag == tar.TypeLink && header.Linkname == header.Name {
			return nil
		}
		if err = e.root.RemoveAll(e.relative(header.Name)); err == nil {
			err = e.create(parent, header, data)
		}
	}
	return err
}

func (e *extractor) create(parent int, header *tar.Header, data io.Reader) (err error) {
	const flags = unix.O_NOFOLLOW | unix.O_CLOEXEC
	base := path.Base(header.Name)
	switch header.Typeflag {
	case tar.TypeLink:
		return e.root.Link(e.relative(header.Linkname), e.relative(header.Name))
	case tar.TypeDir:
		if err := unix.Mkdirat(parent, base, 0o700); err != nil {
			return err
		}
		fd, err := unix.Openat(parent, base, flags|unix.O_DIRECTORY, 0)
		if err == nil {
			e.folders = append(e.folders, openFolder{os.NewFile(uintptr(fd), base), header})
		}
		return err
	case tar.TypeSymlink:
		if err = unix.Symlinkat(header.Linkname, parent, base); err == nil {
			err = unix.Fchownat(parent, base, header.Uid, header.Gid, unix.AT_SYMLINK_NOFOLLOW)
		}
	case tar.TypeFifo:
		if err = unix.Mkfifoat(parent, base, 0o600); err == nil {
			err = errors.Join(unix.Fchownat(parent, base, header.Uid, header.Gid, 0), unix.Fchmodat(parent, base, uint32(header.Mode&0o7777), 0))
		}
	default:
		var fd int
		if fd, err = unix.Openat(parent, base, flags|unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600); err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), base)
		if err = e.fill(file, header, data); err == nil {
			err = setAttributes(fd, header)
		}
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return err
	}
	return setTime(parent, base, header)
}

var emptyPage [4096]byte

// fill leaves holes only in a file that had some. A database writes zeros in order to own the room.
func (e *extractor) fill(file *os.File, header *tar.Header, data io.Reader) error {
	sparse := header.PAXRecords[sparsePrefix+"major"] != ""
	for offset := int64(0); offset < header.Size; {
		chunk := e.buffer[:min(header.Size-offset, int64(len(e.buffer)))]
		if _, err := io.ReadFull(data, chunk); err != nil {
			return err
		}
		for len(chunk) > 0 {
			run, hole := len(chunk), false
			if sparse {
				run, hole = firstRun(chunk)
			}
			if !hole {
				if _, err := file.WriteAt(chunk[:run], offset); err != nil {
					return err
				}
			}
			chunk, offset = chunk[run:], offset+int64(run)
		}
	}
	return file.Truncate(header.Size)
}

// firstRun measures the first pages that are all empty, or of which none is.
func firstRun(data []byte) (length int, empty bool) {
	for page := range slices.Chunk(data, len(emptyPage)) {
		isEmpty := bytes.Equal(page, emptyPage[:len(page)])
		if length > 0 && isEmpty != empty {
			break
		}
		length, empty = length+len(page), isEmpty
	}
	return length, empty
}

// setAttributes sets the owner first, since that clears set-user-ID and capabilities.
func setAttributes(fd int, header *tar.Header) error {
	if err := unix.Fchown(fd, header.Uid, header.Gid); err != nil {
		return err
	}
	for record, value := range header.PAXRecords {
		if key, isXattr := strings.CutPrefix(record, xattrPrefix); isXattr {
			if err := unix.Fsetxattr(fd, key, []byte(value), 0); err != nil && !errors.Is(err, unix.ENOTSUP) {
				return fmt.Errorf("the attribute %.100q: %w", key, err)
			}
		}
	}
	return unix.Fchmod(fd, uint32(header.Mode&0o7777))
}

func setTime(parent int, base string, header *tar.Header) error {
	modified, err := unix.TimeToTimespec(header.ModTime)
	if err != nil {
		return err
	}
	return unix.UtimesNanoAt(parent, base, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
}
