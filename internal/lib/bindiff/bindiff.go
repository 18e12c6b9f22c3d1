// Package bindiff makes and applies patches between two versions of a file. It is at its best with
// programs, where most of the difference is addresses that moved.
//
// A patch is stored data, and has no format number or checksum of its own: its container has both.
// It is one arithmetic-coded stream (coder.go, model.go), in two parts:
//
//  1. The plan (plan.go). Its copies say which ranges of the new file resemble which of the old one.
//     They also give a map from old addresses to new ones (addresses.go). Its regions say where the
//     old file may have fields that hold an address, and in what form (region.go).
//  2. The new file, in order (rebuild.go). In a copy, each field that the map would change has a
//     bit that says whether it does (fields.go). Then come the bytes that are still wrong, and those
//     between copies (bytes.go).
//
// So a wrong plan costs only bytes, and Patch knows nothing of ELF or of Go: an old program can apply
// a patch to one from a later compiler. One piece of code serves for writing and reading, and every
// constant in the files named above, and in buckets.go, is part of the format. The other files choose
// the plan, and are free to change.
package bindiff

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// MaxSize is the size of the largest old or new file.
const MaxSize = 1 << 30

// ErrDamaged is the error for a patch that cannot be read, or that is for files of other sizes.
var ErrDamaged = errors.New("the patch is damaged")

// Diff writes a patch that makes target from old. The same files give the same bytes.
//
// For large programs it allocates about three times the size of one. Bytes that old lacks take a
// second or two for each MB, here and in Patch, so compress a wholly new file in some other way.
func Diff(w io.Writer, old, target []byte) error {
	if len(old) > MaxSize || len(target) > MaxSize {
		return fmt.Errorf("cannot compare files of over %d bytes", MaxSize)
	}
	return encode(w, choosePlan(old, target), old, target)
}

func encode(w io.Writer, p *plan, old, target []byte) error {
	c := newEncoder(w)
	p.code(c, len(old), len(target))
	if err := rebuild(io.Discard, c, p, bytes.NewReader(old), target); err != nil {
		return err
	}
	return c.finish()
}

// Patch writes the size bytes that patch makes from old. It reads patch to its end, and allocates at
// most 80 MiB. Damage can go unnoticed, so the caller checks what was written.
func Patch(w io.Writer, size int64, old io.ReaderAt, oldSize int64, patch io.Reader) error {
	if size < 0 || size > MaxSize || oldSize < 0 || oldSize > MaxSize {
		return fmt.Errorf("%w: files have at most %d bytes", ErrDamaged, MaxSize)
	}
	c, p, out := newDecoder(patch), new(plan), bufio.NewWriterSize(w, chunkSize)
	p.code(c, int(oldSize), int(size))
	if err := rebuild(out, c, p, old, nil); err != nil {
		return err
	}
	if err := c.finish(); err != nil {
		return err
	}
	return out.Flush()
}
