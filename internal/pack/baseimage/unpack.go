package baseimage

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/pack/debian"
)

// The limits on all packages together, trimmed files included. The standard set has about a hundredth of each.
const (
	maxUnpacked = 4 << 30
	maxEntries  = 200_000
	maxPath     = 1024
)

// spool keeps the contents of every package's files in one scratch file, out of memory.
type spool struct {
	file              *os.File
	end               atomic.Int64
	unpacked, entries atomic.Int64
}

// section is spooled content. It is an io.ReaderAt, which spares CheckLibraries a copy.
type section struct{ *io.SectionReader }

func (section) Close() error { return nil }

func (s *spool) store(r io.Reader, size int64, buffer []byte) (fstree.Content, error) {
	start := s.end.Add(size) - size
	_, err := io.CopyBuffer(io.NewOffsetWriter(s.file, start), r, buffer)
	open := func() (io.ReadCloser, error) { return section{io.NewSectionReader(s.file, start, size)}, nil }
	return fstree.Content{Size: size, Open: open}, err
}

// unpacked is a package's control data and the entries that survive trimming.
type unpacked struct {
	debian.Package
	control debian.Control
	entries []fstree.Entry
}

func (s *spool) unpack(ctx context.Context, deb debian.Deb) (*unpacked, error) {
	result := &unpacked{Package: deb.Package}
	regular := map[string]fstree.Content{}
	buffer := make([]byte, 128<<10)
	var err error
	result.control, err = deb.Read(func(header *tar.Header, content io.Reader) error {
		name, err := s.admit(header)
		if err != nil {
			return err
		}
		if name == "." || trimmed(name, header.Typeflag == tar.TypeReg) {
			return ctx.Err()
		}
		// Every file becomes root's, so a set-ID bit would grant more than the package meant to.
		entry := fstree.File(name, header.Mode&0o1777, fstree.Content{})
		switch header.Typeflag {
		case tar.TypeDir:
			entry.Kind = fstree.Directory
		case tar.TypeSymlink:
			if header.Linkname == "" || leadsOutside(name, header.Linkname) {
				return fmt.Errorf("the link %q leads outside the root, to %q", name, header.Linkname)
			}
			entry = fstree.Symlink(name, header.Linkname)
		case tar.TypeReg:
			if entry.Content, err = s.store(content, header.Size, buffer); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			regular[name] = entry.Content
		case tar.TypeLink:
			var found bool
			if entry.Content, found = regular[path.Clean(header.Linkname)]; !found {
				return fmt.Errorf("%q is a hard link to %q, which is not a file that the base keeps", name, header.Linkname)
			}
			// The tree has no hard links, so each is one more copy.
			if s.unpacked.Add(entry.Content.Size) > maxUnpacked {
				return errTooLarge(name)
			}
		default:
			return fmt.Errorf("%q is a device or another special file, which a base cannot hold", name)
		}
		result.entries = append(result.entries, entry)
		return ctx.Err()
	})
	return result, err
}

// admit counts an entry against the limits before its content is read, and returns its clean path.
func (s *spool) admit(header *tar.Header) (string, error) {
	switch {
	case len(header.Name) > maxPath || len(header.Linkname) > maxPath:
		return "", fmt.Errorf("the path or link target of %.60q... is longer than %d bytes", header.Name, maxPath)
	case path.IsAbs(header.Name) || slices.Contains(strings.Split(header.Name, "/"), ".."):
		return "", fmt.Errorf("%q is not a path inside the root", header.Name)
	case strings.HasPrefix(path.Base(header.Name), ".wh."):
		return "", fmt.Errorf("%q would be taken for a deletion in an image layer", header.Name)
	case s.entries.Add(1) > maxEntries:
		return "", fmt.Errorf("the packages hold more than %d files", maxEntries)
	case header.Size > maxUnpacked || s.unpacked.Add(header.Size) > maxUnpacked:
		return "", errTooLarge(header.Name)
	}
	return path.Clean(header.Name), nil
}

func errTooLarge(name string) error {
	return fmt.Errorf("with %q the packages unpack to more than %d GiB", name, maxUnpacked>>30)
}

// leadsOutside reports whether a link climbs above the root. An absolute target starts at the root.
func leadsOutside(name, target string) bool {
	from := path.Dir(name)
	if path.IsAbs(target) {
		from = "."
	}
	return strings.HasPrefix(path.Join(from, target)+"/", "../")
}
