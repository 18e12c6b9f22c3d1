package outdir

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/cespare/xxhash/v2"

	"hyperpack/internal/pack/cache"
)

// A file that differs from its predecessor only near its end is not written again. The commit replaces that end.
// These are variables for the tests.
var (
	// minReused is the size below which writing the whole file is quick enough.
	minReused int64 = 256 << 20
	// maxEnd keeps the commit short.
	maxEnd int64 = 256 << 20
)

// stage writes a new file aside. It leaves out the start that the file at earlier has too, if that pays.
func (f *Folder) stage(out *output, mode fs.FileMode, earlier string, write func(io.Writer) error) error {
	staged, err := os.CreateTemp(f.path(stagingName), "new")
	if err != nil {
		return err
	}
	w := &differ{staged: staged, sameXXH: *xxhash.New()}
	if info, err := os.Lstat(f.path(earlier)); err == nil && info.Mode() == mode {
		// A file that cannot be opened is written again, like one that is missing.
		if w.base, err = os.Open(f.path(earlier)); err == nil {
			defer w.base.Close()
			w.baseSize, w.reusable = info.Size(), hasOneName(info) && syscall.Access(f.path(earlier), mayWrite) == nil
		}
	}
	err = write(w)
	if err == nil && !w.differs && w.base != nil && w.same == w.baseSize && earlier == out.Path {
		return staged.Close()
	}
	if err == nil && !w.differs {
		err = w.diverge()
	}
	if err == nil {
		err = errors.Join(w.staged.Chmod(mode), w.staged.Sync())
	}
	if err := errors.Join(err, w.staged.Close()); err != nil {
		return fmt.Errorf("writing %s: %w", f.path(out.Path), err)
	}
	if out.staged = w.staged.Name(); w.same > 0 {
		out.base, out.baseSize, out.baseXXH = earlier, w.same, w.sameXXH.Sum64()
	}
	return nil
}

// mayWrite is W_OK of access(2).
const mayWrite = 2

// hasOneName is false for a file that somebody keeps under another name, and which therefore must not change.
func hasOneName(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && stat.Nlink == 1
}

// differ takes a file's bytes. Those are the first same bytes of base, and then what it has written to staged.
type differ struct {
	base, staged *os.File
	baseSize     int64
	reusable     bool
	differs      bool
	same, end    int64
	sameXXH      xxhash.Digest
	buffer       []byte
}

// Skip makes differ a cache.Skipper. It reads only base, where comparing would read both files.
func (d *differ) Skip(size int64, xxh uint64) bool {
	if d.differs || d.base == nil || d.same+size > d.baseSize {
		return false
	}
	hash := d.sameXXH
	if _, err := io.CopyBuffer(&hash, io.NewSectionReader(d.base, d.same, size), make([]byte, 256<<10)); err != nil || hash.Sum64() != xxh {
		return false
	}
	d.same, d.sameXXH = d.same+size, hash
	return true
}

func (d *differ) Write(p []byte) (int, error) {
	if !d.differs {
		if len(p) > len(d.buffer) {
			d.buffer = make([]byte, len(p))
		}
		if d.base != nil {
			if n, _ := d.base.ReadAt(d.buffer[:len(p)], d.same); bytes.Equal(d.buffer[:n], p) {
				d.same += int64(n)
				return d.sameXXH.Write(p)
			}
		}
		if err := d.diverge(); err != nil {
			return 0, err
		}
	}
	if d.end += int64(len(p)); d.same > 0 && d.end > maxEnd {
		if err := d.makeWhole(); err != nil {
			return 0, err
		}
	}
	return d.staged.Write(p)
}

func (d *differ) diverge() error {
	if d.differs = true; d.same > 0 && (!d.reusable || d.same < minReused || d.baseSize-d.same > maxEnd) {
		return d.makeWhole()
	}
	return nil
}

// makeWhole gives up on reusing base, and puts its part before what is staged.
func (d *differ) makeWhole() error {
	whole, err := os.Create(d.staged.Name() + "-whole")
	if err != nil {
		return err
	}
	end := d.staged
	_, err = io.Copy(whole, io.MultiReader(io.NewSectionReader(d.base, 0, d.same), io.NewSectionReader(end, 0, d.end)))
	d.staged, d.same = whole, 0
	return errors.Join(err, end.Close(), os.Remove(end.Name()))
}

// copyAdded writes the content of a file that has been added.
func (f *Folder) copyAdded(w io.Writer, out output) error {
	if out.staged == "" {
		return copyStart(w, f.path(out.Path), out.Size)
	}
	if skipper, ok := w.(cache.Skipper); out.base != "" && (!ok || !skipper.Skip(out.baseSize, out.baseXXH)) {
		if err := copyStart(w, f.path(out.base), out.baseSize); err != nil {
			return err
		}
	}
	return copyStart(w, out.staged, out.Size-out.baseSize)
}

func copyStart(w io.Writer, path string, size int64) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	n, err := io.CopyBuffer(w, io.NewSectionReader(file, 0, size), make([]byte, 256<<10))
	if err == nil && n != size {
		err = fmt.Errorf("%s changed during the build; build again", path)
	}
	return err
}

// replaceEnd turns out's base into out, and returns a new name of it. The old end is kept at backup, for undo.
func (f *Folder) replaceEnd(out output, backup string, undo *[]func() error) (string, error) {
	name := backup + "-base"
	if err := os.Link(f.path(out.base), name); err != nil {
		return "", err
	}
	if err := copyEnd(name, out.baseSize, backup, 0); err != nil {
		return "", err
	}
	// By the time this runs, the base has its old name again.
	*undo = append(*undo, func() error { return copyEnd(backup, 0, f.path(out.base), out.baseSize) })
	return name, copyEnd(out.staged, 0, name, out.baseSize)
}

// copyEnd makes the bytes of one file from an offset on the end of another, from its offset on.
func copyEnd(from string, fromOffset int64, to string, toOffset int64) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	n, err := io.Copy(io.NewOffsetWriter(target, toOffset), io.NewSectionReader(source, fromOffset, 1<<62))
	if err == nil {
		err = errors.Join(target.Truncate(toOffset+n), target.Sync())
	}
	return errors.Join(err, target.Close())
}
