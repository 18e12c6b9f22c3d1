// Package reflate takes a deflate stream apart into its plain bytes and a recipe, and joins the two into exactly that
// stream again. It works for any compressor's output, and runs no compressor itself.
//
// The recipe holds the compressor's choices: each block's header, and which of the possible matches it took.
// So it is small, and two streams with much the same plain bytes have much the same recipe.
// Deltas store recipes, so their format can never change.
package reflate

import (
	"errors"
	"math/bits"
	"slices"
)

// ErrInvalid is the error for a stream or a recipe that is damaged, and for the rare stream that has no recipe.
var ErrInvalid = errors.New("not a deflate stream that can be rebuilt")

// In a recipe, a block's header has a byte for each field. Its body has these steps. Two bytes are little-endian.
const (
	// A step up to maxRank passes on to the next place that has a match, and takes the match of that rank, at its
	// full length. Rank 0 is a literal.
	maxRank = 250
	// stepMatch is any other match. It has the count of literals before it, the length less 3, and the distance less 1.
	stepMatch = 254
	// stepEnd ends the block. It has the count of literals before it.
	stepEnd = 255
)

// From RFC 1951.
const (
	minMatch, maxMatch = 3, 258
	maxDistance        = 1 << 15
	endOfBlock         = 256
)

// A span is the values that a length's or a distance's symbol stands for.
type span struct{ base, extraBits int }

var (
	lengthSpans   = append(spans(minMatch, 28, 4), span{base: maxMatch})
	distanceSpans = spans(1, 30, 2)
	lengthOrder   = []int{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}
)

func spans(base, count, group int) (all []span) {
	for i := range count {
		all = append(all, span{base, max(i/group-1, 0)})
		base += 1 << all[i].extraBits
	}
	return all
}

// code is a Huffman code.
type code struct {
	lengths []uint8
	// words has each symbol's bits, in the order in which they are sent.
	words []uint16
	// symbols is the symbol that some bits start with, plus 1. Only a reader makes it.
	symbols []uint16
}

func newCode(lengths []uint8) *code {
	var count, next [17]uint16
	for _, length := range lengths {
		count[length]++
	}
	for length := 1; length < 16; length++ {
		next[length+1] = (next[length] + count[length]) << 1
	}
	c := &code{lengths: lengths, words: make([]uint16, len(lengths))}
	for symbol, length := range lengths {
		c.words[symbol] = bits.Reverse16(next[length]) >> (16 - length)
		next[length]++
	}
	return c
}

// A translator reads a stream and writes its recipe, or the reverse. After a failure it reads zeros.
type translator interface {
	// field passes on up to 8 bits of a header, and symbol one symbol.
	field(bits int) int
	symbol(*code) int
	// align passes the zeros up to the next byte of the stream.
	align()
	stored(size int)
	body(literals, distances *code)
	fail(error)
	failed() bool
}

func translate(t translator) {
	for last := false; !last && !t.failed(); {
		last = t.field(1) == 1
		switch t.field(2) {
		case 0:
			t.align()
			size := t.field(8) | t.field(8)<<8
			t.field(8)
			t.field(8)
			t.stored(size)
		case 1:
			run := func(length uint8, count int) []uint8 { return slices.Repeat([]uint8{length}, count) }
			t.body(newCode(slices.Concat(run(8, 144), run(9, 112), run(7, 24), run(8, 8))), newCode(run(5, 32)))
		case 2:
			t.body(dynamicCodes(t))
		default:
			t.fail(ErrInvalid)
		}
	}
	t.align()
}

func dynamicCodes(t translator) (literals, distances *code) {
	literalCount, distanceCount := t.field(5)+257, t.field(5)+1
	ofLengths := make([]uint8, len(lengthOrder))
	for _, symbol := range lengthOrder[:t.field(4)+4] {
		ofLengths[symbol] = uint8(t.field(3))
	}
	var lengths []uint8
	for c := newCode(ofLengths); len(lengths) < literalCount+distanceCount; {
		length, count := t.symbol(c), 1
		switch {
		case length == 16 && len(lengths) == 0:
			t.fail(ErrInvalid)
			length = 0
		case length == 16:
			length, count = int(lengths[len(lengths)-1]), t.field(2)+3
		case length == 17:
			length, count = 0, t.field(3)+3
		case length == 18:
			length, count = 0, t.field(7)+11
		}
		for range count {
			lengths = append(lengths, uint8(length))
		}
	}
	return newCode(lengths[:literalCount]), newCode(lengths[literalCount:][:distanceCount])
}
