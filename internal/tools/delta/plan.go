package delta

import (
	"bytes"
	"context"
	"crypto/sha256"
	"io"
	"os"

	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/lib/bindiff"
	"hyperpack/internal/lib/pieces"
)

// A step is a piece of the script, before the sources have their numbers.
type step struct {
	pieces.Piece
	// old is for Copy and Patch. After a Copy, following is the next part of the same archive.
	old       extent
	following *part
	// sent is what travels in the delta.
	sent  *io.SectionReader
	inner []step
}

// planner chooses how each part of the new release travels.
type planner struct {
	old     *side
	similar similar
	patches *os.File
	// gauge only measures.
	gauge *zstd.Encoder
}

// plan adds the steps that give p.
func (pl *planner) plan(ctx context.Context, steps []step, p *part) (_ []step, err error) {
	if p.size == 0 {
		return steps, nil
	}
	if n := len(steps); n > 0 && steps[n-1].following != nil && steps[n-1].following.sum == p.sum {
		steps[n-1].Size += p.size
		steps[n-1].following = steps[n-1].following.next
		return steps, nil
	}
	if same := pl.old.bySum[p.sum]; same != nil {
		return append(steps, step{Piece: pieces.Piece{Op: pieces.Copy, Size: p.size}, old: same.extent, following: same.next}), nil
	}
	for _, child := range p.children {
		if steps, err = pl.plan(ctx, steps, child); err != nil {
			return nil, err
		}
	}
	if p.children != nil {
		return steps, nil
	}
	if p.unpacked != nil {
		if packed, err := pl.planCompressed(ctx, p); err != nil || packed != nil {
			return append(steps, packed...), err
		}
	}
	var like *part
	if p.size >= minOpened && p.size <= maxPatched {
		if like, err = pl.similar.to(ctx, p); err != nil {
			return nil, err
		}
	}
	leaf, err := pl.planLeaf(ctx, p, like)
	return append(steps, leaf), err
}

func literal(e extent) step {
	return step{Piece: pieces.Piece{Op: pieces.Literal, Size: e.size}, sent: e.reader()}
}

// planLeaf sends p as a patch to like, or else whole.
func (pl *planner) planLeaf(ctx context.Context, p, like *part) (step, error) {
	whole := literal(p.extent)
	if p.isCompressed() || p.around != nil && p.around.isCompressed() {
		whole.Op = pieces.Stored
	}
	if like == nil || max(p.size, like.size) > maxPatched {
		return whole, nil
	}
	old := like.extent
	if around := like.around; around != nil {
		// A chunk's bytes may have moved across its edges.
		old.offset = max(like.offset-chunkSize/2, around.offset)
		old.size = min(like.end()+chunkSize/2, around.end()) - old.offset
	}
	patch, err := pl.diff(ctx, old, p.extent)
	pieces.FreeAfter(max(p.size, old.size))
	if err != nil || patch.Size() >= p.size {
		return whole, err
	}
	piece := pieces.Piece{Op: pieces.Patch, Size: p.size, OldSize: old.size, PatchSize: patch.Size()}
	return step{Piece: piece, old: old, sent: patch}, nil
}

func (pl *planner) diff(ctx context.Context, old, next extent) (*io.SectionReader, error) {
	before, err := old.bytes()
	if err != nil {
		return nil, err
	}
	after, err := next.bytes()
	if err != nil {
		return nil, err
	}
	start, err := pl.patches.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, err
	}
	// Diff cannot be stopped. After an interruption it writes to a closed file, or the process ends first.
	done := make(chan error, 1)
	go func() { done <- bindiff.Diff(pl.patches, before, after) }()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case err := <-done:
		if err != nil {
			return nil, err
		}
	}
	end, err := pl.patches.Seek(0, io.SeekCurrent)
	return io.NewSectionReader(pl.patches, start, end-start), err
}

// planCompressed sends what p unpacks to. It returns no steps if that saves too little, or would not give p's bytes.
func (pl *planner) planCompressed(ctx context.Context, p *part) ([]step, error) {
	in := p.unpacked
	inner, err := pl.plan(ctx, nil, in.plain)
	if err != nil {
		return nil, err
	}
	origin := mainOrigin(inner)
	if origin == nil {
		return nil, nil
	}
	if in.op == pieces.Deflate {
		var like *part
		if origin.op == pieces.Deflate {
			like = origin.recipe
		}
		recipe, err := pl.planLeaf(ctx, in.recipe, like)
		if err != nil {
			return nil, err
		}
		inner = append(inner, recipe)
	}
	packed := step{Piece: pieces.Piece{Op: in.op, Size: in.stream.size, PlainSize: in.plain.size, RecipeSize: in.recipe.size}, inner: inner}
	var steps []step
	if in.stream.offset > p.offset {
		steps = append(steps, literal(p.slice(0, in.stream.offset-p.offset)))
	}
	if steps = append(steps, packed); in.stream.end() < p.end() {
		steps = append(steps, literal(p.slice(in.stream.end()-p.offset, p.size)))
	}
	if cost, err := pl.cost(ctx, steps); err != nil || cost > p.size*9/10 {
		return nil, err
	}
	if in.op == pieces.Zstd {
		// Another hyperpack may have built the new release.
		hash := sha256.New()
		if err := pieces.PackZstd(hash, in.plain.reader()); err != nil || !bytes.Equal(hash.Sum(nil), p.sum[:]) {
			return nil, err
		}
	}
	return steps, nil
}

// mainOrigin returns the old source from which steps take the most bytes, or nil if they take none.
func mainOrigin(steps []step) (most *source) {
	taken := map[*source]int64{}
	for _, s := range steps {
		in := s.old.in
		if s.inner != nil {
			if in = mainOrigin(s.inner); in != nil && in.stream.in != nil {
				in = in.stream.in
			}
		}
		if in != nil {
			if taken[in] += s.Size; taken[in] > taken[most] {
				most = in
			}
		}
	}
	return most
}

// walk visits steps in the script's order.
func walk(steps []step, visit func(step) error) error {
	for _, s := range steps {
		if err := visit(s); err != nil {
			return err
		}
		if err := walk(s.inner, visit); err != nil {
			return err
		}
	}
	return nil
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

// cost returns about how much steps add to a delta.
func (pl *planner) cost(ctx context.Context, steps []step) (int64, error) {
	const perPiece = 8
	var size counter
	pl.gauge.Reset(&size)
	err := walk(steps, func(s step) (err error) {
		if size += perPiece; s.Op == pieces.Literal {
			err = s.sendTo(ctx, pl.gauge)
		} else if s.sent != nil {
			size += counter(s.sent.Size())
		}
		return err
	})
	if err == nil {
		err = pl.gauge.Close()
	}
	return int64(size), err
}

func (s step) sendTo(ctx context.Context, w io.Writer) error {
	// An encoder's ReadFrom would end a block at each step.
	_, err := io.CopyN(struct{ io.Writer }{w}, interruptible{ctx, io.NewSectionReader(s.sent, 0, s.sent.Size())}, s.sent.Size())
	return err
}
