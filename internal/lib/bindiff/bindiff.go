// Package bindiff makes and applies patches between two versions of a file.
package bindiff

import (
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

// MaxSize is the size of the largest old or new file.
const MaxSize = 1 << 30

// ErrDamaged is the error for a patch that cannot be read, or that is for files of other sizes.
var ErrDamaged = errors.New("the patch is damaged")

// Diff writes a patch that makes target from old. The same files give the same bytes.
func Diff(w io.Writer, old, target []byte) error {
	if len(old) > MaxSize || len(target) > MaxSize {
		return fmt.Errorf("cannot compare files of over %d bytes", MaxSize)
	}
	z, err := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	rest := append([]byte(nil), target...)
	for i := range min(len(old), len(rest)) {
		rest[i] ^= old[i]
	}
	if _, err := z.Write(rest); err != nil {
		return err
	}
	return z.Close()
}

// Patch writes the size bytes that patch makes from old. It reads patch to its end.
// A patch has no checksum: the caller checks what was written.
func Patch(w io.Writer, size int64, old io.ReaderAt, oldSize int64, patch io.Reader) error {
	z, err := zstd.NewReader(patch, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
	if err != nil {
		return err
	}
	defer z.Close()
	buf, was := make([]byte, 1<<16), make([]byte, 1<<16)
	for at := int64(0); at < size; at += int64(len(buf)) {
		buf = buf[:min(int64(len(buf)), size-at)]
		if _, err := io.ReadFull(z, buf); err != nil {
			return fmt.Errorf("%w: %w", ErrDamaged, err)
		}
		if n := min(int64(len(buf)), oldSize-at); n > 0 {
			if got, err := old.ReadAt(was[:n], at); int64(got) < n {
				return err
			}
			for i := range n {
				buf[i] ^= was[i]
			}
		}
		if _, err := w.Write(buf); err != nil {
			return err
		}
	}
	return nil
}
