// Package bundle fetches and reads a release's bundle or delta, and trusts nothing in it.
package bundle

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"strings"

	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/delta"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
)

// The limits on a bundle. A default one has about 40 entries and 300 MB.
const (
	MaxSize      = 32 << 30
	maxEntries   = 4096
	maxImageSize = 8 << 30
	maxBinary    = 2 << 30
	maxOtherSize = 16 << 20
	maxWindow    = 128 << 20
	maxPadding   = 1 << 20
	maxPath      = 255
)

var (
	contentsPath = path.Join(installtree.DataDir, installtree.ContentsName)
	releasePath  = path.Join(installtree.DataDir, releaseinfo.FileName)
)

// Bundle is a bundle or a delta that was read to its end and found whole.
type Bundle struct {
	installtree.Description
	// Size is the room that it takes to unpack.
	Size int64
	// Delta is nil for a whole bundle.
	Delta  *delta.Delta
	source io.ReaderAt
}

// Verify reads the whole bundle and checks every file against its list of contents. It writes nothing.
// The source may also be a self-installing file.
func Verify(ctx context.Context, source io.ReaderAt) (*Bundle, error) {
	read, err := readOnce(ctx, io.NewSectionReader(source, 0, math.MaxInt64), nil)
	return read.bundle, cmp.Or(err, read.fault)
}

func skip(_ string, r io.Reader) error {
	_, err := io.Copy(io.Discard, r)
	return err
}

var errChanged = errors.New("the bundle changed while it was being installed; try again")

// Extract hands each regular file of a whole bundle to write, which must read it to its end. The files are good only if
// Extract succeeds.
func (b *Bundle) Extract(ctx context.Context, write func(path string, r io.Reader) error) error {
	again, err := walk(ctx, io.NewSectionReader(b.source, 0, math.MaxInt64), write)
	switch {
	case err == nil && again.ID != b.ID:
		return errChanged
	case errors.Is(err, errDamaged) && errors.Is(err, io.ErrUnexpectedEOF):
		// It was whole when it was verified, so an early end is another file's.
		return fmt.Errorf("%w. On the second reading, %w", errChanged, err)
	}
	return err
}

var errDamaged = errors.New("the bundle is cut short, damaged or not a .tar.zst")

func damaged(err error) error { return fmt.Errorf("%w: %w; fetch it again", errDamaged, err) }

// guarded stops reading when its context ends. It marks read errors as the bundle's, so that they differ from write errors.
type guarded struct {
	ctx context.Context
	r   io.Reader
}

func (g guarded) Read(p []byte) (int, error) {
	if g.ctx.Err() != nil {
		return 0, context.Cause(g.ctx)
	}
	n, err := g.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = damaged(err)
	}
	return n, err
}

func walk(ctx context.Context, source io.Reader, write func(string, io.Reader) error) (*Bundle, error) {
	plain, err := zstd.NewReader(source, zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	seen := newInventory()
	documents := map[string]*bytes.Buffer{contentsPath: {}, releasePath: {}}
	for reader := tar.NewReader(plain); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, damaged(err)
		}
		entry, err := seen.add(header)
		if err != nil {
			return nil, fmt.Errorf("this is not a bundle that hyperpack wrote: its entry %.300q %w", header.Name, err)
		}
		if entry.Kind != fstree.Regular {
			continue
		}
		hash := sha256.New()
		content := io.TeeReader(guarded{ctx, reader}, hash)
		if document, wanted := documents[entry.Path]; wanted {
			content = io.TeeReader(content, document)
		}
		if err := write(entry.Path, content); err != nil {
			return nil, err
		}
		seen.files[entry.Path] = releaseinfo.File{Path: entry.Path, Size: header.Size, SHA256: hex.EncodeToString(hash.Sum(nil))}
	}
	// zstd's own checksum comes after the tar's end.
	if _, err := io.CopyN(io.Discard, plain, maxPadding); err == nil {
		return nil, damaged(errors.New("data follows the last file"))
	} else if !errors.Is(err, io.EOF) {
		return nil, damaged(err)
	}
	if documents[contentsPath].Len() == 0 {
		return nil, fmt.Errorf("this is not a bundle: it lacks %s; name a release's hyperkube-linux-ARCH.tar.zst", contentsPath)
	}
	description, err := installtree.Describe(documents[contentsPath].Bytes(), documents[releasePath].Bytes())
	if err != nil {
		return nil, err
	}
	if err := seen.matches(description); err != nil {
		return nil, fmt.Errorf("the bundle was altered after it was built: %w; fetch it again", err)
	}
	return &Bundle{Description: *description, Size: seen.size}, nil
}

// inventory is what a bundle has been seen to hold.
type inventory struct {
	tree    fstree.Tree
	files   map[string]releaseinfo.File
	entries int
	size    int64
}

func newInventory() *inventory { return &inventory{files: map[string]releaseinfo.File{}} }

func sizeLimit(name string) int64 {
	switch {
	case name == installtree.Binary:
		return maxBinary
	case path.Dir(name) == installtree.DataDir && strings.Contains(path.Base(name), "image"):
		return maxImageSize
	}
	return maxOtherSize
}

func (v *inventory) add(header *tar.Header) (fstree.Entry, error) {
	name := strings.TrimSuffix(strings.TrimPrefix(header.Name, "./"), "/")
	entry := fstree.Dir(name, 0o755)
	if v.entries++; v.entries > maxEntries {
		return entry, fmt.Errorf("is past the limit of %d entries", maxEntries)
	}
	if header.Typeflag == tar.TypeDir && (name == "" || name == ".") {
		return entry, nil
	}
	if !installtree.Holds(name) || len(name) > maxPath {
		return entry, fmt.Errorf("is not a path of at most %d bytes inside usr/", maxPath)
	}
	if _, repeated := v.files[name]; repeated {
		return entry, errors.New("appears twice")
	}
	switch header.Typeflag {
	case tar.TypeDir:
	case tar.TypeSymlink:
		// A clean target has ".." only at its start, where no other link can change the meaning.
		target := header.Linkname
		if path.IsAbs(target) || path.Clean(target) != target || !installtree.Holds(path.Join(path.Dir(name), target)) {
			return entry, errors.New("is a link that leads outside usr/")
		}
		entry, v.files[name] = fstree.Symlink(name, target), releaseinfo.File{Path: name, Link: target}
	case tar.TypeReg:
		if header.Size > sizeLimit(name) {
			return entry, fmt.Errorf("claims %d bytes, and the limit is %d MiB", header.Size, sizeLimit(name)>>20)
		}
		if v.size += header.Size; v.size > MaxSize {
			return entry, fmt.Errorf("takes the bundle past the limit of %d GiB", MaxSize>>30)
		}
		entry = fstree.File(name, 0o644, fstree.Content{})
	default:
		return entry, errors.New("is not a file, a folder or a symbolic link")
	}
	if err := v.tree.Add(entry); err != nil {
		return entry, fmt.Errorf("does not fit: %w", err)
	}
	return entry, nil
}

func (v *inventory) matches(description *installtree.Description) error {
	if v.files[installtree.Binary].SHA256 == "" || v.files[installtree.Binary].SHA256 != description.Platform().BinarySHA256 {
		return fmt.Errorf("%s is not the binary that %s names", installtree.Binary, releaseinfo.FileName)
	}
	delete(v.files, contentsPath)
	for _, listed := range description.Files {
		if v.files[listed.Path] != listed {
			return fmt.Errorf("%s is missing, or differs from %s", listed.Path, installtree.ContentsName)
		}
		delete(v.files, listed.Path)
	}
	for name := range v.files {
		return fmt.Errorf("%s is not in %s", name, installtree.ContentsName)
	}
	return nil
}
