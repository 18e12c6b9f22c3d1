package reflate

import (
	"bufio"
	"cmp"
	"compress/flate"
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

// Split writes the plain bytes and the recipe of the deflate stream that source starts with, and returns that stream's size.
func Split(plain, recipe io.Writer, source *io.SectionReader) (int64, error) {
	fromStart := func() *bufio.Reader {
		return bufio.NewReaderSize(io.NewSectionReader(source, 0, source.Size()), 64<<10)
	}
	s := &splitter{
		window: newWindow(io.TeeReader(flate.NewReader(fromStart()), plain)),
		stream: fromStart(), recipe: bufio.NewWriter(recipe),
	}
	translate(s)
	if errors.As(s.err, new(flate.CorruptInputError)) {
		return 0, ErrInvalid
	}
	return s.size - int64(s.count/8), cmp.Or(s.err, s.recipe.Flush())
}

// splitter reads only the stream's choices. Its window has the bytes from the standard library's reader.
type splitter struct {
	*window
	stream *bufio.Reader
	recipe *bufio.Writer
	// size counts the bytes read. Of those, count bits are still in held.
	size  int64
	held  uint64
	count int
}

// peek returns at least 16 bits, with zeros past the stream's end.
func (s *splitter) peek() int {
	for s.count < 16 {
		b, err := s.stream.ReadByte()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				s.fail(err)
			}
			break
		}
		s.held |= uint64(b) << s.count
		s.count += 8
		s.size++
	}
	return int(s.held)
}

func (s *splitter) bits(count int) int {
	value := s.peek() & (1<<count - 1)
	if count > s.count {
		s.fail(ErrInvalid)
		return 0
	}
	s.held >>= count
	s.count -= count
	return value
}

func (s *splitter) decode(c *code) int {
	if c.symbols == nil {
		c.symbols = make([]uint16, 1<<slices.Max(c.lengths))
		for symbol, length := range c.lengths {
			for i := int(c.words[symbol]); length > 0 && i < len(c.symbols); i += 1 << length {
				c.symbols[i] = uint16(symbol + 1)
			}
		}
	}
	symbol := int(c.symbols[s.peek()&(len(c.symbols)-1)]) - 1
	if symbol < 0 {
		s.fail(ErrInvalid)
		return 0
	}
	s.bits(int(c.lengths[symbol]))
	return symbol
}

func (s *splitter) value(spans []span, symbol int) int {
	if symbol >= len(spans) {
		s.fail(ErrInvalid)
		return 1
	}
	return spans[symbol].base + s.bits(spans[symbol].extraBits)
}

func (s *splitter) put(value int) int {
	if err := s.recipe.WriteByte(byte(value)); err != nil {
		s.fail(err)
	}
	return value
}

func (s *splitter) field(bits int) int { return s.put(s.bits(bits)) }

func (s *splitter) symbol(c *code) int { return s.put(s.decode(c)) }

func (s *splitter) align() {
	if s.bits(s.count%8) != 0 {
		s.fail(ErrInvalid)
	}
}

func (s *splitter) stored(size int) {
	for range size {
		s.bits(8)
		s.pass(1)
	}
}

func (s *splitter) step(step int, literals uint64) {
	s.put(step)
	for _, b := range binary.AppendUvarint(make([]byte, 0, binary.MaxVarintLen64), literals) {
		s.put(int(b))
	}
}

func (s *splitter) body(literals, distances *code) {
	for passed := uint64(0); !s.failed(); {
		symbol := s.decode(literals)
		if symbol == endOfBlock {
			s.step(stepEnd, passed)
			return
		}
		if symbol < endOfBlock {
			if passed++; s.hasMatch() {
				s.put(0)
				passed = 0
			}
			s.pass(1)
			continue
		}
		length := s.value(lengthSpans, symbol-endOfBlock-1)
		distance := s.value(distanceSpans, s.decode(distances))
		// The longest match has a second spelling, which Join does not write.
		if length == maxMatch && symbol != endOfBlock+len(lengthSpans) {
			s.fail(ErrInvalid)
		}
		if rank, _ := s.find(0, distance); rank > 0 && s.length(distance) == length {
			s.put(rank)
		} else {
			s.step(stepMatch, passed)
			s.put(length - minMatch)
			s.put(distance - 1)
			s.put((distance - 1) >> 8)
		}
		s.pass(length)
		passed = 0
	}
}
