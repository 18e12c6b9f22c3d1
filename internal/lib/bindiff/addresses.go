package bindiff

import (
	"cmp"
	"slices"
)

// An addressMap says where each byte of the old file went. An address is an offset in the file,
// but may lie past its end, as those of a program's zeroed variables do.
type addressMap struct {
	pieces []piece // in order; the first starts at 0
	pages  []int32 // the piece in which each page starts
}

// A piece lasts until the next one starts.
type piece struct{ start, shift int32 }

const pageBits = 12

// newAddressMap returns the map of a plan. Bytes that were not copied go with those before them.
// Where copies overlap, the later start wins, unless it lies wholly inside another.
func newAddressMap(p *plan) *addressMap {
	order := make([]int32, len(p.copies))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortFunc(order, func(i, j int32) int {
		return cmp.Or(cmp.Compare(p.copies[i].from, p.copies[j].from), cmp.Compare(i, j))
	})

	m := &addressMap{pieces: make([]piece, 1, 1+len(p.copies)+2*len(p.moves))}
	moves, shift, covered, moved := p.moves, 0, 0, 0
	// advance adds the moves that start before address, and returns the first address from there that they leave.
	advance := func(address int) int {
		for ; len(moves) > 0 && int(moves[0].from) <= address; moves = moves[1:] {
			m.add(int(moves[0].from), moves[0].shift())
			m.add(moves[0].fromEnd(), shift)
			moved = moves[0].fromEnd()
		}
		return max(address, moved)
	}
	for _, i := range order {
		if s := p.copies[i]; s.fromEnd() > covered && int(s.from) < p.oldSize {
			m.add(advance(int(s.from)), s.shift())
			shift, covered = s.shift(), s.fromEnd()
		}
	}
	advance(maxAddress)

	m.pages = make([]int32, m.pieces[len(m.pieces)-1].start>>pageBits+2)
	i := 0
	for page := range m.pages {
		for i+1 < len(m.pieces) && int(m.pieces[i+1].start) <= page<<pageBits {
			i++
		}
		m.pages[page] = int32(i)
	}
	return m
}

func (m *addressMap) add(start, shift int) {
	if last := &m.pieces[len(m.pieces)-1]; int(last.start) == start {
		last.shift = int32(shift)
	} else if int(last.shift) != shift {
		m.pieces = append(m.pieces, piece{int32(start), int32(shift)})
	}
}

// find returns the new address for an old one, which is not negative.
func (m *addressMap) find(address int) int {
	page := min(address>>pageBits, len(m.pages)-2)
	low, high := m.pages[page], m.pages[page+1]
	for low < high {
		if mid := (low + high + 1) / 2; int(m.pieces[mid].start) <= address {
			low = mid
		} else {
			high = mid - 1
		}
	}
	return address + int(m.pieces[low].shift)
}
