package bindiff

import "math/bits"

// A plan is what Patch holds in memory while it writes.
type plan struct {
	oldSize, size int
	buckets       bucketIndex
	regions       []region // in order, with no overlap
	copies        []span   // in the new file's order, with no overlap there
	// moves correct the address map that the copies give. They are in the old order, with no overlap there.
	moves []span
}

// A span is n bytes that were at the offset from, and are now at the offset to.
type span struct{ from, to, n int32 }

func (s span) shift() int   { return int(s.to) - int(s.from) }
func (s span) fromEnd() int { return int(s.from) + int(s.n) }
func (s span) toEnd() int   { return int(s.to) + int(s.n) }

// The limits of a plan, which bound the memory of Patch.
const (
	maxRegions = 256
	maxRules   = 8
	maxCopies  = 1 << 20
	maxMoves   = 1 << 17
	maxAddress = 1<<31 - 1
)

// The kinds of number in a plan. Each has statistics of its own.
const (
	numOther = iota
	numGap
	numAnchor
	numOffset
	numLength
	numMoveGap
	numMoveShift
	numMoveLength
	numKinds
)

// code writes the plan, or reads and checks it.
func (p *plan) code(c *coder, oldSize, size int) {
	p.oldSize, p.size = oldSize, size
	n := &numbers{model: newModel(c, min(size/4, 1<<20), 4, 2*numKinds)}
	p.buckets.code(n, size)
	p.codeRegions(n)
	p.codeCopies(n)
	p.codeMoves(n)
}

func codeLength[T any](n *numbers, list *[]T, limit int) {
	if length := n.unsigned(numOther, len(*list), limit); !n.c.encoding() {
		*list = make([]T, length)
	}
}

func (p *plan) codeRegions(n *numbers) {
	codeLength(n, &p.regions, maxRegions)
	end := 0
	for i := range p.regions {
		r := &p.regions[i]
		r.start = end + n.unsigned(numOther, r.start-end, p.oldSize-end)
		r.end = r.start + n.unsigned(numOther, r.end-r.start, p.oldSize-r.start)
		r.form = form(n.unsigned(numOther, int(r.form), int(forms)-1))
		end = r.end
		codeLength(n, &r.rules, maxRules)
		for j := range r.rules {
			u := &r.rules[j]
			u.relative = n.unsigned(numOther, bitOf(u.relative), 1) == 1
			u.low = n.unsigned(numOther, u.low, maxAddress)
			u.high = n.unsigned(numOther, u.high, maxAddress)
			u.base = u.low + n.signed(numOther, u.base-u.low)
			u.newBase = u.base + n.signed(numOther, u.newBase-u.base)
		}
	}
}

// anchors holds the last few copies, from which the next one's source is measured.
type anchors [8]span

// guess returns the source of a copy to the offset to, if the bytes since an anchor were inserted
// (an even i) or replaced (an odd one).
func (a *anchors) guess(i, to int) int {
	if i%2 == 0 {
		return a[i/2].fromEnd()
	}
	return to - a[i/2].shift()
}

func (a *anchors) nearest(s span) (best int) {
	cost := func(i int) int { return 2*bits.Len(uint(abs(int(s.from)-a.guess(i, int(s.to))))) + bits.Len(uint(i/2)) }
	for i := range 2 * len(a) {
		if cost(i) < cost(best) {
			best = i
		}
	}
	return best
}

// push adds s, in place of its anchor if it is near that, so that short copies from afar do not push out the rest.
func (a *anchors) push(s span, anchor, offset int) {
	drop := len(a) - 1
	if abs(offset) < 256 {
		drop = anchor / 2
	}
	copy(a[1:], a[:drop])
	a[0] = s
}

func (p *plan) codeCopies(n *numbers) {
	codeLength(n, &p.copies, min(maxCopies, p.size))
	var recent anchors
	end := 0
	for i, s := range p.copies {
		to := end + n.unsigned(numGap, int(s.to)-end, p.size-end)
		anchor := 0
		if n.c.encoding() {
			anchor = recent.nearest(s)
		}
		anchor = n.unsigned(numAnchor, anchor, 2*len(recent)-1)
		guess := recent.guess(anchor, to)
		from := guess + n.signed(numOffset, int(s.from)-guess)
		length := n.unsigned(numLength, int(s.n), p.size-to)
		limit := p.oldSize
		if from >= p.oldSize {
			limit += p.buckets.size
		}
		if n.c.require(from >= 0 && from+length <= limit, "it copies from outside the old file"); n.c.err != nil {
			return
		}
		p.copies[i], end = span{int32(from), int32(to), int32(length)}, to+length
		recent.push(p.copies[i], anchor, from-guess)
	}
}

func (p *plan) codeMoves(n *numbers) {
	codeLength(n, &p.moves, min(maxMoves, p.size))
	if len(p.moves) == 0 || n.c.err != nil {
		return
	}
	var last span
	for i, s := range p.moves {
		from := last.fromEnd() + n.unsigned(numMoveGap, int(s.from)-last.fromEnd(), maxAddress-last.fromEnd())
		shift := last.shift() + n.signed(numMoveShift, s.shift()-last.shift())
		length := n.unsigned(numMoveLength, int(s.n), maxAddress-from)
		last = span{int32(from), int32(from + shift), int32(length)}
		p.moves[i] = last
	}
}

// numbers codes integers: the bit length, and then the bits after the first.
type numbers struct {
	*model
	last     [numKinds]uint64
	previous uint64
}

// unsigned codes a number from 0 to limit.
func (n *numbers) unsigned(kind, v, limit int) int {
	if n.c.err != nil {
		return 0
	}
	path := uint64(1) // the bits so far
	code := func(value, width, set int) (got int) {
		for i := width - 1; i >= 0; i-- {
			n.contexts(path*numKinds+uint64(kind), 0, uint64(bits.Len64(n.previous)), n.last[kind], n.previous)
			bit := n.bit(value>>i&1, 0, set)
			got, path = got<<1|bit, path<<1|uint64(bit)
		}
		return got
	}
	length := code(bits.Len(uint(v)), 6, 2*kind)
	if length > 1 && length < 40 {
		v = 1<<(length-1) | code(v, length-1, 2*kind+1)
	} else {
		v = length
	}
	if n.c.require(length < 40 && v <= limit, "it has a number that is out of range"); n.c.err != nil {
		return 0
	}
	n.last[kind], n.previous = uint64(v), uint64(v)
	return v
}

func (n *numbers) signed(kind, v int) int {
	u := n.unsigned(kind, v<<1^v>>63, 1<<34)
	return u>>1 ^ -(u & 1)
}

func abs(v int) int { return max(v, -v) }
