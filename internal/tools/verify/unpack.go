package verify

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/tempfile"
)

// The limits on one archive. They are far above what any release needs.
const (
	maxEntries = 100_000
	maxNames   = 16 << 20
	maxPath    = 1024
	// An archive may unpack to freeBytes, and maxGrowth times its own size beyond that.
	freeBytes = 256 << 20
	maxGrowth = 20
	// maxWindow is the most memory that a zstd stream may ask for.
	maxWindow = 64 << 20
)

// format reads an archive of one kind into an unpacker.
type format func(u *unpacker, r *io.SectionReader) error

// unpacker makes a tree of an archive. Contents go to one nameless file, so no name can do harm.
type unpacker struct {
	*verifier
	tree  fstree.Tree
	spool *os.File
	// rootFS allows absolute links, which in an image stay inside it.
	rootFS            bool
	end, limit        int64
	entries, nameSize int
	buffer            []byte
}

// unpack calls use with the tree that read makes of so many bytes. Its contents last until use returns.
func (v *verifier) unpack(size int64, read func(*unpacker) error, use func(*fstree.Tree)) error {
	spool, err := tempfile.File(v.ScratchDir)
	if err != nil {
		return v.noScratch(err)
	}
	defer spool.Close()
	u := &unpacker{verifier: v, spool: spool, limit: freeBytes + maxGrowth*size, buffer: make([]byte, 256<<10)}
	if err := read(u); err != nil {
		return err
	}
	use(&u.tree)
	return nil
}

func (v *verifier) noScratch(err error) error {
	v.abort(fmt.Errorf("cannot unpack an artefact to check it: %w; set TMPDIR to a folder with room", err))
	return err
}

// open calls check with the top of an archive that must be here.
func (p place) open(name string, read format, check func(place)) {
	entry, ok := p.file(name)
	if !ok {
		return
	}
	err := randomAccess(entry.Content, func(r *io.SectionReader) error {
		return p.unpack(r.Size(), func(u *unpacker) error { return read(u, r) }, func(tree *fstree.Tree) { check(p.inside(name, tree)) })
	})
	if err != nil {
		p.fail(name, "it cannot be unpacked: %v", err)
	}
}

// add puts an entry in the tree. A regular file's bytes come from r.
func (u *unpacker) add(name string, mode fs.FileMode, target string, size int64, r io.Reader) (err error) {
	// The clones let go of the header, which may be far larger than its names.
	name = strings.Clone(strings.TrimSuffix(strings.TrimPrefix(name, "./"), "/"))
	if mode.IsDir() && (name == "" || name == ".") {
		return nil
	}
	if err := u.admit(name, target, size); err != nil {
		return err
	}
	entry := fstree.Dir(name, int64(mode.Perm()))
	switch mode.Type() {
	case fs.ModeDir:
	case fs.ModeSymlink:
		if path.IsAbs(target) && !u.rootFS || !filepath.IsLocal(path.Join(path.Dir(name), target)+"/x") {
			return fmt.Errorf("the link %q leads outside it, to %q", name, target)
		}
		entry = fstree.Symlink(name, strings.Clone(target))
	case 0:
		entry.Kind = fstree.Regular
		if entry.Content, err = u.store(r, size); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	default:
		return fmt.Errorf("%q is a hard link, device or other special file, which no release has", name)
	}
	return u.tree.Add(entry)
}

func (u *unpacker) admit(name, target string, size int64) error {
	if len(name) > maxPath || len(target) > maxPath {
		return fmt.Errorf("the path or link target of %.60q... is longer than %d bytes", name, maxPath)
	} else if !fs.ValidPath(name) {
		return fmt.Errorf("%q is not a path inside it", name)
	}
	// Readers differ on which of two entries counts. A folder may follow what it holds.
	if old, twice := u.tree.Lookup(name); twice && old.Kind != fstree.Directory {
		return fmt.Errorf("it holds %q twice", name)
	}
	u.entries++
	for parent := path.Dir(name); parent != "."; parent = path.Dir(parent) {
		if _, known := u.tree.Lookup(parent); known {
			break
		}
		u.entries, u.nameSize = u.entries+1, u.nameSize+len(parent)
	}
	if u.nameSize += len(name) + len(target); u.entries > maxEntries || u.nameSize > maxNames {
		return fmt.Errorf("it has more than %d entries, or %d MiB of names", maxEntries, maxNames>>20)
	}
	if size < 0 || size > u.limit-u.end {
		return fmt.Errorf("with %q %w", name, tooLarge(u.limit))
	}
	return u.ctx.Err()
}

func tooLarge(limit int64) error {
	return fmt.Errorf("it grows to more than %d MiB, which is absurd for its size", limit>>20)
}

// store copies a file to the spool.
func (u *unpacker) store(r io.Reader, size int64) (fstree.Content, error) {
	content, hash := section(u.spool, u.end, size), sha256.New()
	spool := writerFunc(func(p []byte) (int, error) {
		n, err := u.spool.Write(p)
		if err != nil {
			return n, u.noScratch(err)
		}
		return hash.Write(p)
	})
	n, err := io.CopyBuffer(u.interruptible(spool), io.LimitReader(r, size), u.buffer)
	if u.end += n; err == nil && n < size {
		err = io.ErrUnexpectedEOF
	}
	content.SHA256 = hex.EncodeToString(hash.Sum(nil))
	return content, err
}

// readTar reads a tar stream, and then to its end, where a compressor keeps its checksum.
func (u *unpacker) readTar(r io.Reader) error {
	r = bounded(r, u.limit)
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return onlyPadding(r)
		} else if err != nil {
			return err
		}
		mode := fs.FileMode(header.Mode).Perm()
		switch header.Typeflag {
		case tar.TypeReg:
		case tar.TypeDir:
			mode |= fs.ModeDir
		case tar.TypeSymlink:
			mode |= fs.ModeSymlink
		default:
			mode |= fs.ModeIrregular
		}
		if err := u.add(header.Name, mode, header.Linkname, header.Size, archive); err != nil {
			return err
		}
	}
}

func onlyPadding(r io.Reader) error {
	_, err := io.Copy(writerFunc(func(p []byte) (int, error) {
		if bytes.Count(p, []byte{0}) != len(p) {
			return 0, errors.New("there is more data after its end")
		}
		return len(p), nil
	}), r)
	return err
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// bounded fails, where io.LimitReader would seem to end.
func bounded(r io.Reader, limit int64) io.Reader {
	left := limit
	return readerFunc(func(p []byte) (int, error) {
		n, err := r.Read(p)
		if left -= int64(n); left < 0 {
			return 0, tooLarge(limit)
		}
		return n, err
	})
}

// decompressor calls use with the plain form of a stream.
type decompressor func(r io.Reader, use func(io.Reader) error) error

func uncompressed(r io.Reader, use func(io.Reader) error) error { return use(r) }

func gunzip(r io.Reader, use func(io.Reader) error) error {
	plain, err := gzip.NewReader(r)
	if err != nil {
		return err
	}
	return use(plain)
}

func unzstd(r io.Reader, use func(io.Reader) error) error {
	plain, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return err
	}
	defer plain.Close()
	return use(plain)
}

func tarFormat(decompress decompressor) format {
	return func(u *unpacker, r *io.SectionReader) error { return decompress(r, u.readTar) }
}
