package bindiff

import (
	"cmp"
	"math/bits"
	"slices"
)

// Rough costs in bits, by which an aligner chooses.
const (
	insertCost    = 5  // a byte between copies
	mismatchCost  = 16 // a wrong byte in a copy, after many right ones
	mismatchAgain = 7  // the same, after a wrong one
	copyCost      = 24 // a copy, without its distance
)

const (
	lookahead = 16 // how far ahead the index is asked, so that a copy is known before it starts
	longRun   = 48 // so many equal bytes are passed over at once
	unreached = 1 << 40
)

// A step is the start of a copy or of inserted bytes, and leads back through those before it.
type step struct {
	before   *step
	to       int
	shift    int
	inserted bool
}

// A track is the cheapest known way to the present offset that ends with a certain shift, or with inserted bytes.
type track struct {
	step
	saved   *step // a copy of step, once other tracks lead back through it
	cost    int
	matched int // how many bytes were equal just now
	useful  int // when the track last did well
}

// An aligner finds copies by the Viterbi algorithm, among the few shifts that the index has lately suggested.
type aligner struct {
	*index
	target []byte
	tracks [8]track // the first inserts
	home   int      // the shift of the last long run
	probed int
}

// align returns copies that make target cheaply from the indexed bytes.
func align(x *index, target []byte) []span {
	a := &aligner{index: x, target: target}
	for i := range a.tracks {
		a.tracks[i] = track{step: step{shift: (i - 1) * MaxSize}, cost: unreached} // only the shift 0 can match
	}
	a.tracks[0] = track{step: step{inserted: true}}
	best := &a.tracks[0]
	for at := 0; at < len(target); {
		if best.matched >= 8 && best.matched%8 == 0 {
			if run := a.run(best, at, len(target)); run >= longRun {
				a.skip(best, at, run)
				at += run
				continue
			}
		}
		a.probe(best, at)
		best = a.advance(best, at)
		at++
	}
	return a.copies(&best.step)
}

// run returns how many bytes from at on, up to limit, are equal on a track.
func (a *aligner) run(t *track, at, limit int) int {
	from := at - t.shift
	if t.inserted || from < 0 || from >= len(a.data) {
		return 0
	}
	return commonPrefix(a.target[at:min(at+limit, len(a.target))], a.data[from:])
}

func (a *aligner) skip(best *track, at, run int) {
	for i := range a.tracks {
		if t := &a.tracks[i]; t == best || t.cost < best.cost+copyCost && a.run(t, at, run) == run {
			t.useful, t.matched = at+run, 1
		} else {
			t.cost, t.matched = unreached, 0
		}
	}
	if at+run-best.to >= 256 {
		a.home = best.shift
	}
}

// probe asks the index about the bytes ahead that no track explains.
func (a *aligner) probe(best *track, at int) {
	for a.probed = max(a.probed, at); a.probed < at+lookahead && a.probed+keySize <= len(a.target); {
		if run := a.run(best, a.probed, 2*lookahead); run >= keySize {
			a.probed += run - keySize + 1
			continue
		}
		run := 0
		for i := range a.tracks {
			if n := a.run(&a.tracks[i], a.probed, longRun); n >= 2*lookahead {
				a.tracks[i].useful, run = a.probed+n, max(run, n)
			}
		}
		if run == 0 {
			var shift int
			if shift, run = a.find(a.target, a.probed, a.home); run > 0 {
				a.suggest(best, shift, a.probed+run)
			} else if best.inserted && a.probed%64 < a.stride {
				a.probed += min((at-best.to)/64, 1024) // look less often when nothing has matched for long
			}
		}
		a.probed += max(a.stride, min(run, longRun)-keySize+1)
	}
}

// suggest makes sure that a shift has a track, in place of the one that has been idle longest.
func (a *aligner) suggest(best *track, shift, at int) {
	var idle *track
	for i := 1; i < len(a.tracks); i++ {
		t := &a.tracks[i]
		if t.shift == shift {
			t.useful = max(t.useful, at)
			return
		}
		if t != best && t.shift != a.home && (idle == nil || t.useful < idle.useful) {
			idle = t
		}
	}
	*idle = track{step: step{shift: shift}, cost: unreached, useful: at}
}

// advance moves every track over one byte, and returns the cheapest.
func (a *aligner) advance(best *track, at int) *track {
	if best.saved == nil {
		saved := best.step
		best.saved = &saved
	}
	before, base, b := best.saved, best.cost, a.target[at]
	for i := range a.tracks {
		t := &a.tracks[i]
		entry := base
		if i > 0 {
			entry += copyCost + bits.Len(uint(abs(t.shift-a.home)))
		}
		if entry < t.cost {
			t.before, t.to, t.saved, t.cost = before, at, nil, entry
		}
		switch from := at - t.shift; {
		case i == 0:
			t.cost += insertCost
		case from < 0 || from >= len(a.data):
			t.cost, t.matched = unreached, 0
		case a.data[from] == b:
			if t.matched++; t.matched >= 6 {
				t.useful = max(t.useful, at)
			}
		default:
			t.cost, t.matched = t.cost+min(mismatchAgain+t.matched, mismatchCost), 0
		}
	}
	best = &a.tracks[0]
	for i := range a.tracks {
		if a.tracks[i].cost < best.cost {
			best = &a.tracks[i]
		}
	}
	return best
}

// copies returns those on the way to last. Each starts as early as it can: things are referred to by
// their start, so a start that two things share must go with the second.
func (a *aligner) copies(last *step) (copies []span) {
	end := len(a.target)
	for s := last; s != nil; s = s.before {
		start := min(s.to, end)
		if !s.inserted && start < end {
			for start > max(s.shift, 0) && a.target[start-1] == a.data[start-1-s.shift] {
				start--
			}
			copies = append(copies, span{int32(start - s.shift), int32(start), int32(end - start)})
		}
		end = start
	}
	if limit := maxCopies - 2; len(copies) > limit { // the bucket index adds two
		slices.SortStableFunc(copies, func(a, b span) int { return cmp.Compare(b.n, a.n) })
		copies = copies[:limit]
	}
	slices.SortFunc(copies, func(a, b span) int { return cmp.Compare(a.to, b.to) })
	return copies
}
