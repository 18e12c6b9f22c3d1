package bindiff

import (
	"cmp"
	"slices"
)

// A survey compares the fields that a plan predicts with those that the new program has.
type survey struct {
	*plan
	old, target []byte
	sections    []section
}

// A verdict is what became of a possible field.
type verdict struct {
	address int // the old one that it holds, by the likeliest rule
	actual  int // the new one that it holds, if it is not right
	right   bool
}

// eachField calls visit for each possible field in a copy, with its old and new offsets.
// A field is left out if no rule can apply to it.
func (v *survey) eachField(visit func(from, to int, result verdict)) {
	addresses := newAddressMap(v.plan)
	for i := range v.sections {
		s := &v.sections[i]
		for _, c := range v.copies {
			if int(c.from) >= s.end || c.fromEnd() <= s.start {
				continue
			}
			shift := c.shift()
			s.scan(v.old, max(int(c.from), reach-shift), min(c.fromEnd(), len(v.target)-reach-shift), func(from int) bool {
				result, ok := v.judge(s, addresses, from, from+shift)
				if ok {
					visit(from, from+shift, result)
				}
				return ok && result.right && word(v.old, from) != word(v.target, from+shift)
			})
		}
	}
}

func (v *survey) judge(s *section, addresses *addressMap, from, to int) (result verdict, found bool) {
	was, is := word(v.old, from), word(v.target, to)
	rules, nearest := s.rulesAt(from), 0
	for k := range rules {
		u := &rules[k]
		address, ok := s.form.address(u, v.old, 0, from)
		if !ok {
			continue
		}
		predicted := addresses.find(address)
		if s.form.rewrite(u, was, to, predicted) == is {
			return verdict{address: address, right: true}, true
		}
		n, ok := s.form.number(u, v.target, 0, to)
		if actual := n + u.newBase; ok && actual >= 0 && actual < maxAddress && (!found || abs(actual-predicted) < nearest) {
			result, found, nearest = verdict{address: address, actual: actual}, true, abs(actual-predicted)
		}
	}
	return result, found
}

// predict fills image with the old program, with its fields as the new one is likely to have them.
func (v *survey) predict(image []byte) {
	copy(image, v.old)
	addresses := newAddressMap(v.plan)
	for i := range v.sections {
		s := &v.sections[i]
		s.scan(v.old, s.start, s.end, func(at int) bool {
			u, address := s.firstRule(v.old, at)
			if u != nil {
				putWord(image, at, s.form.rewrite(u, word(v.old, at), addresses.find(at), addresses.find(address)))
			}
			return u != nil
		})
	}
	// That was a guess where a section has several rules, or none applies. The copies know better.
	v.eachField(func(from, to int, result verdict) {
		if is := word(v.target, to); result.right || is == word(v.old, from) {
			putWord(image, from, is)
		}
	})
}

// A vote asks for a move, and has the number of fields that the move would put right.
type vote struct {
	span
	gain int32
}

// chooseMoves sets the moves that put right more fields than they spoil. It overwrites scratch.
// Copies that were aligned on blanks may be wrong in a table of nothing but fields, so then a field
// has a vote only if the word after it is unchanged.
func (v *survey) chooseMoves(scratch []byte, onBlanks bool) {
	const maxVotes = 1 << 20
	v.moves = nil
	clear(scratch)
	// right counts the fields that hold each address and are right. Addresses share a count if there is no room.
	right := func(address int) *byte { return &scratch[address/2%len(scratch)] }
	changed := func(from, to int) bool { return word(v.old, from) != word(v.target, to) }
	var votes []vote
	v.eachField(func(from, to int, result verdict) {
		if count := right(result.address); result.right {
			*count += byte(bitOf(*count < 255))
		} else if changed(from, to) && (!onBlanks || !changed(from+4, to+4)) && len(votes) < maxVotes {
			votes = append(votes, vote{span{int32(result.address), int32(result.actual), 1}, 1})
		}
	})
	votes = tally(votes)
	for i, o := range votes {
		votes[i].gain -= int32(*right(int(o.from)))
	}
	votes = slices.DeleteFunc(votes, func(o vote) bool { return o.gain <= 0 || *right(int(o.from)) == 255 })
	unused := func(start, end int) bool {
		for address := start + 2; address < end&^1; address += 2 {
			if *right(address) > 0 {
				return false
			}
		}
		return true
	}
	// A move for one field costs what it saves. Without those, more neighbours can join.
	votes = slices.DeleteFunc(join(votes, unused), func(o vote) bool { return o.gain < 2 })
	for _, o := range join(votes, unused) {
		if len(v.moves) < min(maxMoves, v.size) {
			v.moves = append(v.moves, o.span)
		}
	}
}

// tally returns the commonest vote for each address, in order.
func tally(votes []vote) []vote {
	slices.SortFunc(votes, func(a, b vote) int { return cmp.Compare(int64(a.from)<<32|int64(a.to), int64(b.from)<<32|int64(b.to)) })
	winners := votes[:0]
	for i := 0; i < len(votes); {
		o := votes[i]
		for i++; i < len(votes) && votes[i].span == o.span; i++ {
			o.gain++
		}
		if last := len(winners) - 1; last < 0 || winners[last].from != o.from {
			winners = append(winners, o)
		} else if o.gain > winners[last].gain {
			winners[last] = o
		}
	}
	return winners
}

// join merges neighbours that have one shift, if the addresses between them are unused.
func join(votes []vote, unused func(start, end int) bool) []vote {
	joined := votes[:0]
	for _, o := range votes {
		if i := len(joined) - 1; i >= 0 && joined[i].shift() == o.shift() && unused(joined[i].fromEnd()-1, int(o.from)) {
			joined[i].n, joined[i].gain = int32(o.fromEnd())-joined[i].from, joined[i].gain+o.gain
		} else {
			joined = append(joined, o)
		}
	}
	return joined
}
