package bindiff

import (
	"bufio"
	"errors"
	"fmt"
	"io"
)

// A coder is a binary arithmetic encoder or decoder. Its methods take the value to encode, which a
// decoder ignores, and return the value that was coded. After an error they return harmless values.
type coder struct {
	w         *bufio.Writer // nil in a decoder
	r         *bufio.Reader
	low, high uint64
	window    uint64 // the next 8 bytes of a decoder's input
	err       error
}

// certain is the scale of probabilities.
const certain = 1 << 16

func newEncoder(w io.Writer) *coder {
	return &coder{w: bufio.NewWriter(w), high: 1<<64 - 1}
}

func newDecoder(r io.Reader) *coder {
	c := &coder{r: bufio.NewReader(r), high: 1<<64 - 1}
	for range 8 {
		c.read()
	}
	return c
}

func (c *coder) encoding() bool { return c.w != nil }

// bit codes a bit that is 1 with the probability p.
func (c *coder) bit(bit, p int) int {
	mid := c.low + (c.high-c.low)/certain*uint64(p)
	if !c.encoding() {
		bit = bitOf(c.window <= mid)
	}
	if bit == 1 {
		c.high = mid
	} else {
		c.low = mid + 1
	}
	for (c.low^c.high)>>56 == 0 {
		if c.encoding() {
			c.write(byte(c.low >> 56))
		} else {
			c.read()
		}
		c.low, c.high = c.low<<8, c.high<<8|0xff
	}
	return bit
}

func (c *coder) write(b byte) {
	c.fail(c.w.WriteByte(b))
}

func (c *coder) read() {
	b, err := c.r.ReadByte()
	c.require(!errors.Is(err, io.EOF), "it ends early")
	c.fail(err)
	c.window = c.window<<8 | uint64(b)
}

// fail keeps the first error.
func (c *coder) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

func (c *coder) require(ok bool, otherwise string) {
	if !ok && c.err == nil {
		c.err = fmt.Errorf("%w: %s", ErrDamaged, otherwise)
	}
}

// finish ends the stream, and returns the first error.
func (c *coder) finish() error {
	if c.encoding() {
		for shift := 56; shift >= 0; shift -= 8 {
			c.write(byte(c.low >> shift))
		}
		c.fail(c.w.Flush())
		return c.err
	}
	c.require(c.window == c.low, "its last bytes are wrong")
	if _, err := c.r.ReadByte(); !errors.Is(err, io.EOF) {
		c.require(err != nil, "it has bytes after its end")
		c.fail(err)
	}
	return c.err
}

func bitOf(b bool) int {
	if b {
		return 1
	}
	return 0
}
