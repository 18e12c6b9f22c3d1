// Package pieces builds a file from a script of pieces: ranges of files that are at hand, patches to those, new
// bytes, and compressed streams of further pieces. Deltas store scripts, so their format can never change.
package pieces

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

// Op says where a piece's bytes come from.
type Op byte

const (
	// Copy takes them from a source.
	Copy Op = iota + 1
	// Literal takes them from the literals.
	Literal
	// Stored takes them from the data.
	Stored
	// Patch applies a bindiff patch from the data to a range of a source.
	Patch
	// Deflate is a deflate stream. The pieces of its plain bytes follow in the script, and then those of its reflate recipe.
	Deflate
	// Zstd is what PackZstd makes of the pieces that follow.
	Zstd
)

const (
	// MaxDepth is how deep compressed streams may lie within each other.
	MaxDepth = 3
	// MaxUnpacked limits the plain bytes of one compressed stream, and its recipe.
	MaxUnpacked = 1 << 30
)

// ErrDamaged is the error for a script that cannot be followed.
var ErrDamaged = errors.New("its list of pieces is invalid")

// Piece is a run of a file's bytes.
type Piece struct {
	Op   Op
	Size int64
	// Source and Offset are for Copy and Patch.
	Source, Offset     int64
	OldSize, PatchSize int64
	// PlainSize is for Deflate and Zstd.
	PlainSize, RecipeSize int64
}

// numbers returns what follows the Op in a script, each as a varint.
func (p *Piece) numbers() []*int64 {
	switch p.Op {
	case Copy:
		return []*int64{&p.Size, &p.Source, &p.Offset}
	case Literal, Stored:
		return []*int64{&p.Size}
	case Patch:
		return []*int64{&p.Size, &p.Source, &p.Offset, &p.OldSize, &p.PatchSize}
	case Deflate:
		return []*int64{&p.Size, &p.PlainSize, &p.RecipeSize}
	case Zstd:
		return []*int64{&p.Size, &p.PlainSize}
	}
	return nil
}

// AppendTo adds the piece to a script.
func (p Piece) AppendTo(script []byte) []byte {
	script = append(script, byte(p.Op))
	for _, number := range p.numbers() {
		script = binary.AppendUvarint(script, uint64(*number))
	}
	return script
}

func readPiece(script io.ByteReader) (p Piece, _ error) {
	op, err := script.ReadByte()
	if err != nil {
		return p, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	p.Op = Op(op)
	for _, number := range p.numbers() {
		value, err := binary.ReadUvarint(script)
		if err != nil || value > math.MaxInt64 {
			return p, ErrDamaged
		}
		*number = int64(value)
	}
	return p, nil
}

// Within returns a range of a source, which must have all of it.
func Within(sources []*io.SectionReader, source, offset, size int64) (*io.SectionReader, error) {
	if source < 0 || source >= int64(len(sources)) || offset < 0 || size < 0 || offset > sources[source].Size()-size {
		return nil, ErrDamaged
	}
	return io.NewSectionReader(sources[source], offset, size), nil
}
