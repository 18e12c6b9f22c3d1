package reflate

import (
	"encoding/binary"
	"errors"
	"io"
)

const (
	hashBits = 16
	// history is kept before the present place. It is a multiple of maxDistance and more, so place 0 is out of reach.
	history    = 2 * maxDistance
	windowSize = 1 << 20
)

// window moves over the plain bytes, and knows the earlier places that start with the same four bytes.
// It also keeps the first failure.
type window struct {
	plain io.Reader
	ended bool
	data  []byte
	at    int
	// latest is by hash, and earlier by place.
	latest  [1 << hashBits]int32
	earlier [maxDistance]int32
	err     error
}

func newWindow(plain io.Reader) *window {
	w := &window{plain: plain, data: make([]byte, history, windowSize), at: history}
	w.fill()
	return w
}

func (w *window) fail(err error) {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = ErrInvalid
	}
	if w.err == nil {
		w.err = err
	}
}

func (w *window) failed() bool { return w.err != nil }

func (w *window) fill() {
	gone := (w.at - history) &^ (maxDistance - 1)
	w.data, w.at = w.data[:copy(w.data, w.data[gone:])], w.at-gone
	for _, places := range [][]int32{w.latest[:], w.earlier[:]} {
		for i, place := range places {
			places[i] = max(place-int32(gone), 0)
		}
	}
	for len(w.data) < windowSize && !w.ended {
		n, err := w.plain.Read(w.data[len(w.data):windowSize])
		w.data, w.ended = w.data[:len(w.data)+n], err != nil
		if w.ended && !errors.Is(err, io.EOF) {
			w.fail(err)
		}
	}
}

func (w *window) word(at int) uint32 { return binary.LittleEndian.Uint32(w.data[at:]) }

func hash(word uint32) uint32 { return word * 0x9e3779b1 >> (32 - hashBits) }

// pass moves on by at most maxMatch bytes.
func (w *window) pass(count int) {
	end := w.at + count
	if end > len(w.data) {
		w.fail(ErrInvalid)
		return
	}
	for at := w.at; at < min(end, len(w.data)-3); at++ {
		latest := &w.latest[hash(w.word(at))]
		w.earlier[at&(maxDistance-1)], *latest = *latest, int32(at)
	}
	if w.at = end; !w.ended && len(w.data)-end < maxMatch+4 {
		w.fill()
	}
}

// next passes one byte, and returns it.
func (w *window) next() byte {
	if w.at == len(w.data) {
		w.fail(ErrInvalid)
		return 0
	}
	b := w.data[w.at]
	w.pass(1)
	return b
}

// find returns the match here that has this rank or this distance, or zeros. The nearest has rank 1.
func (w *window) find(rank, distance int) (itsRank, itsDistance int) {
	if len(w.data)-w.at < 4 {
		return 0, 0
	}
	word := w.word(w.at)
	place := int(w.latest[hash(word)])
	for tries := 0; tries < maxRank && w.at-place <= maxDistance; tries++ {
		if w.word(place) == word {
			if itsRank++; itsRank == rank || w.at-place == distance {
				return itsRank, w.at - place
			}
		}
		place = int(w.earlier[place&(maxDistance-1)])
	}
	return 0, 0
}

func (w *window) hasMatch() bool {
	rank, _ := w.find(1, 0)
	return rank > 0
}

// length returns how long the match at a distance can be.
func (w *window) length(distance int) int {
	here, there := w.data[w.at:min(w.at+maxMatch, len(w.data))], w.data[w.at-distance:]
	for i, b := range here {
		if there[i] != b {
			return i
		}
	}
	return len(here)
}
