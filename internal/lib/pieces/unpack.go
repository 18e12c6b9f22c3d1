package pieces

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/lib/reflate"
	"hyperpack/internal/lib/tempfile"
)

// ZstdModule is the module whose version decides the bytes that PackZstd writes.
const ZstdModule = "github.com/klauspost/compress"

const (
	// zstdWindow sets the memory that a node needs to compress a stream again: this, and 34 MiB.
	zstdWindow = 32 << 20
	// maxZstdWindow is the most that a stream may have to be unpacked.
	maxZstdWindow = 64 << 20
)

// NewZstdWriter returns the one compressor whose stream PackZstd can make again.
func NewZstdWriter(w io.Writer) (*zstd.Encoder, error) {
	return zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedBestCompression), zstd.WithWindowSize(zstdWindow),
		zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true))
}

// PackZstd compresses a tar as the bundled runtime's archive is compressed.
func PackZstd(w io.Writer, plain *io.SectionReader) error {
	// Small patches leave garbage, which the compressor's tables would come on top of.
	FreeAfter(plain.Size())
	defer FreeAfter(plain.Size())
	z, err := NewZstdWriter(w)
	if err != nil {
		return err
	}
	passing := io.TeeReader(plain, z)
	// Each file starts a block. A failure to read or to write shows again below.
	for entries := tar.NewReader(passing); ; {
		if header, err := entries.Next(); err != nil || header.Size > 0 && z.Flush() != nil {
			break
		}
	}
	if _, err := io.Copy(io.Discard, passing); err != nil {
		return err
	}
	return z.Close()
}

// ErrOpaque is the error for a stream that is damaged, unusual, or too large to unpack.
var ErrOpaque = errors.New("cannot unpack a compressed part")

// Unpacked is what a compressed stream holds.
type Unpacked struct {
	// Content has the plain bytes, and then a deflate stream's recipe.
	Content   *io.SectionReader
	PlainSize int64
	// Size is that of the stream.
	Size int64
}

// Shelf keeps unpacked streams, in files that have no name.
type Shelf struct {
	file, recipe *os.File
	size, room   int64
}

// NewShelf returns a shelf on dir's file system that holds up to room bytes.
func NewShelf(dir string, room int64) (_ *Shelf, err error) {
	s := &Shelf{room: room}
	if s.file, err = tempfile.File(dir); err != nil {
		return nil, err
	}
	if s.recipe, err = tempfile.File(dir); err != nil {
		return nil, errors.Join(err, s.file.Close())
	}
	return s, nil
}

// Close frees the shelf's room.
func (s *Shelf) Close() error { return errors.Join(s.file.Close(), s.recipe.Close()) }

// Unpack unpacks the Deflate stream that source starts with, or the Zstd stream that it is.
func (s *Shelf) Unpack(ctx context.Context, op Op, source *io.SectionReader) (u Unpacked, err error) {
	room := min(MaxUnpacked, s.room-s.size)
	out := &limited{ctx: ctx, w: io.NewOffsetWriter(s.file, s.size), room: room, full: ErrOpaque}
	recipe := &limited{ctx: ctx, w: io.NewOffsetWriter(s.recipe, 0), room: room, full: ErrOpaque}
	if op == Deflate {
		u.Size, err = reflate.Split(out, recipe, source)
	} else {
		u.Size, err = source.Size(), unpackZstd(out, source)
	}
	if u.PlainSize = room - out.room; err == nil {
		_, err = io.Copy(out, io.NewSectionReader(s.recipe, 0, room-recipe.room))
	}
	if err != nil && ctx.Err() == nil && !errors.As(err, new(*fs.PathError)) && !errors.Is(err, ErrOpaque) {
		err = fmt.Errorf("%w: %w", ErrOpaque, err)
	}
	if err != nil {
		return u, err
	}
	u.Content = io.NewSectionReader(s.file, s.size, room-out.room)
	s.size += u.Content.Size()
	FreeAfter(u.PlainSize)
	return u, s.recipe.Truncate(0)
}

func unpackZstd(w io.Writer, source *io.SectionReader) error {
	z, err := zstd.NewReader(io.NewSectionReader(source, 0, source.Size()),
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	if err != nil {
		return err
	}
	defer z.Close()
	_, err = io.Copy(w, z)
	return err
}
