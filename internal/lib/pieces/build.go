package pieces

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"

	"hyperpack/internal/lib/bindiff"
	"hyperpack/internal/lib/reflate"
	"hyperpack/internal/lib/tempfile"
)

// Builder follows a script, one file after another.
type Builder struct {
	Script         io.ByteReader
	Literals, Data io.Reader
	Sources        []*io.SectionReader
	// ScratchDir holds the plain bytes of a stream until they are compressed.
	ScratchDir string
}

// Build writes the next file, which has this size. It has no checksum, so check what was written.
func (b *Builder) Build(ctx context.Context, w io.Writer, size int64) error {
	return b.build(ctx, w, size, 0)
}

func (b *Builder) build(ctx context.Context, w io.Writer, size int64, depth int) error {
	buffered := bufio.NewWriterSize(w, int(min(size, 256<<10)))
	for size > 0 {
		piece, err := readPiece(b.Script)
		if err != nil {
			return err
		}
		if piece.Size == 0 || piece.Size > size {
			return ErrDamaged
		}
		out := &limited{ctx: ctx, w: buffered, room: piece.Size, full: ErrDamaged}
		if err := b.write(ctx, out, piece, depth); err != nil {
			return err
		} else if out.room > 0 {
			return ErrDamaged
		}
		size -= piece.Size
	}
	return buffered.Flush()
}

func (b *Builder) write(ctx context.Context, w io.Writer, p Piece, depth int) error {
	var from io.Reader
	var err error
	switch p.Op {
	case Copy:
		if from, err = Within(b.Sources, p.Source, p.Offset, p.Size); err != nil {
			return err
		}
	case Literal:
		from = b.Literals
	case Stored:
		from = b.Data
	case Patch:
		return b.patch(w, p)
	default:
		return b.pack(ctx, w, p, depth)
	}
	_, err = io.Copy(w, io.LimitReader(from, p.Size))
	return err
}

func (b *Builder) patch(w io.Writer, p Piece) error {
	old, err := Within(b.Sources, p.Source, p.Offset, p.OldSize)
	if err != nil || max(p.Size, p.OldSize) > bindiff.MaxSize {
		return ErrDamaged
	}
	defer FreeAfter(max(p.Size, p.OldSize))
	return blame(bindiff.Patch(w, p.Size, old, old.Size(), io.LimitReader(b.Data, p.PatchSize)))
}

// pack has the plain bytes whole before it compresses them, so that a patch and a compressor never need memory at once.
func (b *Builder) pack(ctx context.Context, w io.Writer, p Piece, depth int) error {
	if depth == MaxDepth || max(p.PlainSize, p.RecipeSize) > MaxUnpacked {
		return ErrDamaged
	}
	file, err := tempfile.File(b.ScratchDir)
	if err != nil {
		return err
	}
	defer file.Close()
	for _, size := range []int64{p.PlainSize, p.RecipeSize} {
		if err := b.build(ctx, file, size, depth+1); err != nil {
			return err
		}
	}
	plain := io.NewSectionReader(file, 0, p.PlainSize)
	if p.Op == Zstd {
		return PackZstd(w, plain)
	}
	return blame(reflate.Join(w, plain, io.NewSectionReader(file, p.PlainSize, p.RecipeSize)))
}

// blame tells the script's faults from those of a disk.
func blame(err error) error {
	if errors.Is(err, bindiff.ErrDamaged) || errors.Is(err, reflate.ErrInvalid) {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return err
}

// FreeAfter gives back the memory of work on this many bytes. The collector would let the next step's come on top of it.
func FreeAfter(size int64) {
	if size > 4<<20 {
		debug.FreeOSMemory()
	}
}

// limited stops writing when its room is used up, or its context ends.
type limited struct {
	ctx  context.Context
	w    io.Writer
	room int64
	full error
}

func (l *limited) Write(p []byte) (int, error) {
	if l.room -= int64(len(p)); l.room < 0 || l.ctx.Err() != nil {
		return 0, cmp.Or(context.Cause(l.ctx), l.full)
	}
	return l.w.Write(p)
}
