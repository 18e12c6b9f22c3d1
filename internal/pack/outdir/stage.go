package outdir

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/cespare/xxhash/v2"
)

// stage writes a new file aside. The start that it shares with the file at earlier is copied by the kernel, which on
// btrfs and XFS shares the blocks. That file itself is never changed: someone may be reading it, and the build may be killed.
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
			w.baseSize = info.Size()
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
		err = errors.Join(staged.Chmod(mode), staged.Sync())
	}
	if err := errors.Join(err, staged.Close()); err != nil {
		return fmt.Errorf("writing %s: %w", f.path(out.Path), err)
	}
	out.staged = staged.Name()
	return nil
}

// differ takes a file's bytes. It writes nothing while they are the same as those of base.
type differ struct {
	base, staged *os.File
	baseSize     int64
	differs      bool
	same         int64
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
	return d.staged.Write(p)
}

func (d *differ) diverge() (err error) {
	if d.differs = true; d.same > 0 {
		_, err = io.CopyN(d.staged, d.base, d.same)
	}
	return err
}

// copyAdded writes the content of a file that has been added.
func (f *Folder) copyAdded(w io.Writer, out output) error {
	file, err := os.Open(cmp.Or(out.staged, f.path(out.Path)))
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err = io.CopyN(w, file, out.Size); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s changed during the build; build again", file.Name())
	}
	return err
}
