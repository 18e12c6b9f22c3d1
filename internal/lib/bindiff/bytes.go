package bindiff

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// blockSize is how many bytes of a copy one bit declares to be right.
const blockSize = 32

// A byteModel codes the bytes that no copy predicts.
type byteModel struct {
	c                     *coder
	blocks, flags, values *model

	recent uint64 // the last 8 bytes of the new file
	wrong  uint64 // a bit for each recent byte that needed correcting
	clean  int    // blocks since the last that did

	// Corrections repeat, as when a stack frame has grown.
	lastStep byte
	steps    [1 << 12]byte // the last one after each pair of bytes

	// So do inserted bytes. history has all that were coded singly, and seen has where each 5 last ended.
	history        []byte
	seen           []uint32
	end            uint32
	match, matched uint32
}

const hashedInputs = 7 // of values; three more inputs each expect one byte

func newByteModel(c *coder, size int) *byteModel {
	window := 1 << bits.Len(uint(min(size, 4<<20-1)|0xff))
	return &byteModel{
		c:       c,
		blocks:  newModel(c, min(size/16, 1<<16), 3, 2),
		flags:   newModel(c, min(size*2, 1<<20), 8, 4),
		values:  newModel(c, min(size*16, 1<<22), hashedInputs+3, 16),
		history: make([]byte, window), seen: make([]uint32, window/8),
	}
}

// insert fills chunk with bytes that have no old counterpart.
func (m *byteModel) insert(chunk, want []byte) {
	copy(chunk, want)
	if len(chunk) >= 1024 && m.c.bit(bitOf(looksRandom(want)), certain/2) == 1 {
		for i, b := range chunk {
			for j := 7; j >= 0; j-- {
				chunk[i] = chunk[i]<<1 | byte(m.c.bit(int(b>>j&1), certain/2))
			}
		}
		return
	}
	for i, b := range chunk {
		chunk[i] = m.value(b, 0, 0, false)
		m.push(chunk[i], true)
	}
}

// looksRandom says whether b's bytes are so evenly spread that the model would only waste time on them.
func looksRandom(b []byte) bool {
	var counts [256]int
	pairs := 0
	for _, v := range b {
		pairs += counts[v]
		counts[v]++
	}
	return pairs < len(b)*len(b)/480 // even bytes have one equal pair in 256
}

// correct changes the predicted chunk to the wanted one. The chunk comes from the offset from, in the given zone of the old file.
func (m *byteModel) correct(chunk, want []byte, zone, from int) {
	m.blocks.contexts(1<<32, uint64(zone), uint64(bits.Len(uint(len(chunk)))), uint64(bits.Len(uint(m.clean))))
	if m.blocks.bit(bitOf(!bytes.Equal(chunk, want)), 0, 0) == 0 {
		m.skip(chunk)
		return
	}
	for start := 0; start < len(chunk); start += blockSize {
		end := min(start+blockSize, len(chunk))
		block := chunk[start:end]
		gap := uint64(bits.Len(uint(m.clean)))
		m.blocks.contexts(uint64(zone), gap, uint64(min(m.clean, 32))|uint64(bits.OnesCount64(m.wrong))<<8,
			gap|uint64(min(start/blockSize, 3))<<8|uint64(bits.Len(uint(len(chunk)-start)))<<16)
		if m.blocks.bit(bitOf(want != nil && !bytes.Equal(block, want[start:end])), 0, 1) == 0 {
			m.skip(block)
			continue
		}
		m.clean = 0
		found := 0
		for i := start; i < end; i++ {
			wanted := chunk[i]
			if want != nil {
				wanted = want[i]
			}
			var ahead [4]byte
			copy(ahead[:], chunk[i:])
			state := uint64(found<<3 | bits.Len(uint(end-i-1))) // a block has at least one wrong byte
			b := m.correctByte(wanted, uint64(word(ahead[:], 0)), uint64(zone<<2|(from+i)&3), state)
			found |= bitOf(b != chunk[i])
			chunk[i] = b
		}
	}
}

// correctByte codes one byte of a block. ahead has the prediction for it and for the next three.
func (m *byteModel) correctByte(wanted byte, ahead, place, state uint64) byte {
	old, step := byte(ahead), &m.steps[hash(m.recent&0xffff, 0)>>52]
	expected, length := m.expected()
	m.flags.contexts(0,
		m.wrong&0xff|state<<8,
		hash(m.wrong&0xffffffff, place),
		m.recent&0xff|ahead&0xff<<8|m.wrong&3<<16,
		m.recent&0xffff|m.wrong&0xf<<16|place<<20,
		m.recent&0xffffff|ahead&0xff<<24,
		hash(m.recent&0xffffffffff, ahead&0xffff),
		ahead|m.wrong&1<<32,
		length<<2|uint64(bitOf(expected == old))<<1|m.wrong&1,
	)
	b := old
	if m.flags.bit(bitOf(wanted != old), 0, int(m.wrong&1|state>>3<<1)) == 1 {
		b = m.value(wanted, old, *step, true)
		*step = b - old
		if m.wrong&1 == 0 {
			m.lastStep = b - old
		}
	}
	m.push(b, b != old)
	return b
}

// value codes a whole byte. If it is a correction, it replaces old, and step is the likeliest difference.
func (m *byteModel) value(wanted, old, step byte, correction bool) byte {
	expected, length := m.expected()
	kind, was := bitOf(correction), uint64(0)
	guesses, trust := [3]byte{expected, byte(m.recent >> 24), byte(m.recent >> 56)}, [3]uint64{length, 0, 0}
	if correction {
		was = 1<<8 | uint64(old)
		guesses[1], guesses[2] = old+step, old+m.lastStep
		trust[1], trust[2] = 1+m.wrong&3, 1+m.wrong&3
		if m.wrong&1 == 1 {
			guesses[2] = old + 1 // a carry
		}
	}
	path, slot := uint64(1), 1 // the bits so far of the byte, and of its half
	for i := 7; i >= 0; i-- {
		if i%4 == 3 {
			slot = 1
			m.values.contexts(path, was|m.wrong&1<<9, m.recent&0xff, m.recent&0xffff, m.recent&0xffffff,
				m.recent&0xffffffff, m.recent&0xffffffffffff, was|m.recent&0xff00<<8|(m.recent&0xff)*uint64(kind)<<32)
		}
		agreed := 0
		for j, guess := range guesses {
			context := uint64(0)
			if (uint64(guess)|1<<8)>>(i+1) == path {
				context = 1 + uint64(guess>>i&1) + trust[j]<<2 + uint64(i)<<8
				agreed |= 1 << j
			}
			m.values.context(hashedInputs+j, context)
		}
		bit := m.values.bit(int(wanted>>i&1), slot, kind<<3|agreed)
		path, slot = path<<1|uint64(bit), slot<<1|bit
	}
	return byte(path)
}

// expected returns the byte that followed the recent ones last time, and a measure of how many of them were the same.
func (m *byteModel) expected() (b byte, length uint64) {
	return m.history[m.match&uint32(len(m.history)-1)], uint64(bits.Len32(m.matched))
}

func (m *byteModel) push(b byte, wrong bool) {
	m.recent, m.wrong = m.recent<<8|uint64(b), m.wrong<<1|uint64(bitOf(wrong))
	if expected, _ := m.expected(); expected == b && m.matched > 0 {
		m.matched = min(m.matched+1, 63)
	} else {
		m.matched = 0
	}
	m.history[m.end&uint32(len(m.history)-1)] = b
	m.end, m.match = m.end+1, m.match+1
	seen := &m.seen[hash(m.recent&0xffffffffff, 0)&uint64(len(m.seen)-1)]
	if m.matched == 0 && *seen != 0 {
		m.match, m.matched = *seen, 1
	}
	*seen = m.end
}

// skip passes over bytes that are right.
func (m *byteModel) skip(b []byte) {
	m.clean += (len(b) + blockSize - 1) / blockSize
	m.wrong, m.matched = m.wrong<<len(b), 0
	if len(b) >= 8 {
		m.recent = binary.BigEndian.Uint64(b[len(b)-8:])
		return
	}
	for _, v := range b {
		m.recent = m.recent<<8 | uint64(v)
	}
}
