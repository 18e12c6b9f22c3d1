package reflate

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"io"
	"sort"
)

// Join writes the stream that Split took apart. Other plain bytes or a damaged recipe may give another stream
// and no error, so check what was written.
func Join(w io.Writer, plain, recipe io.Reader) error {
	j := &joiner{window: newWindow(plain), stream: bufio.NewWriterSize(w, 64<<10), recipe: bufio.NewReader(recipe)}
	translate(j)
	return cmp.Or(j.err, j.stream.Flush())
}

type joiner struct {
	*window
	stream *bufio.Writer
	recipe *bufio.Reader
	// held has count bits that are not yet written.
	held  uint64
	count int
}

func (j *joiner) bits(value, count int) {
	j.held |= uint64(value) << j.count
	for j.count += count; j.count >= 8; j.count -= 8 {
		if err := j.stream.WriteByte(byte(j.held)); err != nil {
			j.fail(err)
		}
		j.held >>= 8
	}
}

func (j *joiner) encode(c *code, symbol int) int {
	if symbol >= len(c.lengths) || c.lengths[symbol] == 0 {
		j.fail(ErrInvalid)
		return 0
	}
	j.bits(int(c.words[symbol]), int(c.lengths[symbol]))
	return symbol
}

// value writes a length or a distance. In c, the symbols of spans start at first.
func (j *joiner) value(c *code, first int, spans []span, value int) {
	i := sort.Search(len(spans), func(i int) bool { return spans[i].base > value }) - 1
	j.encode(c, first+i)
	j.bits(value-spans[i].base, spans[i].extraBits)
}

func (j *joiner) get() int {
	b, err := j.recipe.ReadByte()
	if err != nil {
		j.fail(err)
	}
	return int(b)
}

func (j *joiner) field(bits int) int {
	value := j.get() & (1<<bits - 1)
	j.bits(value, bits)
	return value
}

func (j *joiner) symbol(c *code) int { return j.encode(c, j.get()) }

func (j *joiner) align() { j.bits(0, -j.count&7) }

func (j *joiner) stored(size int) {
	for range size {
		j.bits(int(j.next()), 8)
	}
}

func (j *joiner) countedLiterals(c *code) {
	count, err := binary.ReadUvarint(j.recipe)
	if err != nil {
		j.fail(err)
	}
	for ; count > 0 && !j.failed(); count-- {
		j.encode(c, int(j.next()))
	}
}

func (j *joiner) body(literals, distances *code) {
	for !j.failed() {
		var length, distance int
		switch step := j.get(); step {
		case stepEnd:
			j.countedLiterals(literals)
			j.encode(literals, endOfBlock)
			return
		case stepMatch:
			j.countedLiterals(literals)
			length = j.get() + minMatch
			distance = (j.get()|j.get()<<8)&(maxDistance-1) + 1
		default:
			for !j.failed() && !j.hasMatch() {
				j.encode(literals, int(j.next()))
			}
			if step == 0 {
				j.encode(literals, int(j.next()))
				continue
			}
			if _, distance = j.find(step, 0); distance == 0 {
				j.fail(ErrInvalid)
				return
			}
			length = j.length(distance)
		}
		j.value(literals, endOfBlock+1, lengthSpans, length)
		j.value(distances, 0, distanceSpans, distance)
		j.pass(length)
	}
}
