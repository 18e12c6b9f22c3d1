package bindiff

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
)

// keySize is the length of the shortest match that an index finds.
const keySize = 12

// An index finds where bytes occur in the old file. It has only every stride-th offset of a large one.
type index struct {
	data    []byte
	stride  int
	shift   int
	starts  []int32 // of each hash's offsets
	offsets []int32 // by hash, and then in order

	lists      [][]int32 // find's buffers
	candidates []span
}

func newIndex(size int) *index {
	stride := max(min(1+size>>22, 8), size>>25)
	count := size/stride + 1
	hashBits := bits.Len(uint(count / 8))
	return &index{stride: stride, shift: 64 - hashBits, starts: make([]int32, 1<<hashBits+2), offsets: make([]int32, count)}
}

func (x *index) hash(b []byte) uint64 {
	return (binary.LittleEndian.Uint64(b)*0x9e3779b97f4a7c15 + uint64(word(b, 8))) * 0xd6e8feb86659fd93 >> x.shift
}

// fill indexes data, in place of what was there.
func (x *index) fill(data []byte) {
	x.data = data
	clear(x.starts)
	for i := 0; i+keySize <= len(data); i += x.stride {
		x.starts[x.hash(data[i:])+2]++
	}
	for h := 1; h < len(x.starts); h++ {
		x.starts[h] += x.starts[h-1]
	}
	// Batches let the processor wait for many cache misses at once.
	var batch [256]int32
	for i := 0; i+keySize <= len(data); {
		first, n := i, 0
		for ; n < len(batch) && i+keySize <= len(data); n, i = n+1, i+x.stride {
			batch[n] = int32(x.hash(data[i:]))
		}
		for j, h := range batch[:n] {
			batch[j] = x.starts[h+1]
			x.starts[h+1]++
		}
		for j, slot := range batch[:n] {
			x.offsets[slot] = int32(first + j*x.stride)
		}
	}
}

// find looks for a match that starts within a stride after at, and returns how far it reaches from at, or 0.
// It prefers a long one, and one whose shift is close to home, since a program has many pieces that are alike.
func (x *index) find(target []byte, at, home int) (shift, run int) {
	const enough, neighbours = 256, 4
	target = target[:min(len(target), at+enough)]
	// Separate loops overlap the cache misses, as in fill.
	lists, candidates := x.lists[:0], x.candidates[:0]
	for to := at; to < at+x.stride && to+keySize <= len(target); to++ {
		h := x.hash(target[to:])
		lists = append(lists, x.offsets[x.starts[h]:x.starts[h+1]])
	}
	for i, offsets := range lists {
		if len(offsets) > 2*neighbours {
			mid, _ := slices.BinarySearch(offsets, int32(at+i-home))
			offsets = offsets[max(mid-neighbours, 0):min(mid+neighbours, len(offsets))]
		}
		for _, from := range offsets {
			candidates = append(candidates, span{from: from, to: int32(at + i)})
		}
	}
	kept := 0
	for _, c := range candidates {
		candidates[kept] = c
		kept += bitOf(word(x.data, int(c.from)+8) == word(target, int(c.to)+8))
	}
	best := 0
	for _, c := range candidates[:kept] {
		n := commonPrefix(target[c.to:], x.data[c.from:])
		end := int(c.to) + n - at
		if score := 2*end + 32 - bits.Len(uint(abs(c.shift()-home))); n >= keySize && score > best {
			shift, run, best = c.shift(), end, score
		}
	}
	x.lists, x.candidates = lists, candidates
	return shift, run
}

func commonPrefix(a, b []byte) (n int) {
	size := min(len(a), len(b))
	for ; n+8 <= size; n += 8 {
		if diff := binary.LittleEndian.Uint64(a[n:]) ^ binary.LittleEndian.Uint64(b[n:]); diff != 0 {
			return n + bits.TrailingZeros64(diff)/8
		}
		for n%256 == 248 && n+8+256 <= size && bytes.Equal(a[n+8:n+8+256], b[n+8:n+8+256]) {
			n += 256
		}
	}
	for n < size && a[n] == b[n] {
		n++
	}
	return n
}
