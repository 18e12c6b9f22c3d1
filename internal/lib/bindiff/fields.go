package bindiff

import (
	"encoding/binary"
	"math/bits"
)

// A fieldModel codes which rule, if any, each possible field follows. It learns that from what
// surrounds the field, so a plan need not describe a program's instructions or records.
type fieldModel struct {
	*model
	regions   []region
	addresses *addressMap
	choices   uint64           // for the last fields, 4 bits each: 0, or 1 + the rule
	last      [maxRules]uint32 // the last field that followed each rule
}

func newFieldModel(c *coder, p *plan) *fieldModel {
	return &fieldModel{
		model:   newModel(c, min(p.size/4, 1<<20), 7, len(p.regions)*maxRules),
		regions: p.regions, addresses: newAddressMap(p),
	}
}

// predict rewrites the fields of chunk, which moves from the offset from to the offset to. source has its
// bytes between margins. The result is how many bytes are done: the last three may start a field.
func (m *fieldModel) predict(region int, chunk, want, source []byte, from, to int) (done int) {
	r, origin, end := &m.regions[region], from-margin, margin+len(chunk)-3
	shapes := shapeHistory{next: -origin & 3}
	i := margin
	for i < end {
		if i = r.form.next(source, origin, i, end); i == end {
			break
		}
		v := word(source, i)
		var values [maxRules]uint32 // what each rule makes of the field
		changed := false
		for k := range r.rules {
			values[k] = v
			if address, ok := r.form.address(&r.rules[k], source, origin, i); ok {
				values[k] = r.form.rewrite(&r.rules[k], v, to+i-margin, m.addresses.find(address))
				changed = changed || values[k] != v
			}
		}
		choice := 0
		if changed {
			if r.form == words {
				m.wordContexts(region, source, i, origin+i, shapes.before(source, i))
			} else {
				m.codeContexts(region, r.form, source, i, origin+i)
			}
			wanted := v
			if want != nil {
				wanted = word(want, i-margin)
			}
			choice = m.choose(region, v, wanted, values[:len(r.rules)])
		}
		m.choices = m.choices<<4 | uint64(choice)
		if choice == 0 {
			i++
			continue
		}
		putWord(chunk, i-margin, values[choice-1])
		m.last[choice-1] = v
		i += 4
	}
	return i - margin
}

// choose asks of each new value in turn whether the field v takes it. It returns 1 + its rule, or 0.
func (m *fieldModel) choose(region int, v, wanted uint32, values []uint32) int {
	known := byte(wanted) == byte(v) // so that a false field does not swallow the start of a true one
	for _, value := range values {
		known = known || value == wanted
	}
	for k, value := range values {
		var same uint64 // the rules that agree
		for j := range values {
			same |= uint64(bitOf(values[j] == value)) << j
		}
		if value == v || bits.TrailingZeros64(same) < k {
			continue
		}
		bit := either
		if known {
			bit = bitOf(value == wanted)
		}
		distance := int(v) - int(m.last[k])
		m.context(6, hash(same<<8|uint64(region), m.choices&0xff<<8|uint64(bits.Len(uint(abs(distance)))<<1|bitOf(distance < 0))))
		if m.bit(bit, 2*k+bitOf(same != 1<<k), region*maxRules+k) == 1 {
			return 1 + k
		}
	}
	return 0
}

func (m *fieldModel) codeContexts(region int, f form, b []byte, i, at int) {
	before, v := binary.LittleEndian.Uint64(b[i-8:]), uint64(word(b, i))
	if f == arm64 {
		m.contexts(uint64(region), v>>24, v>>22|m.choices&0xf<<32, v, before>>32, v>>26|before>>56<<8, 0)
		return
	}
	m.contexts(uint64(region), before>>48, before>>40, before>>24, v|before>>56<<32, v+uint64(at), before>>48|v&0xffff<<16)
}

func (m *fieldModel) wordContexts(region int, b []byte, i, at int, before uint64) {
	v := word(b, i)
	var after uint64
	for j := 0; j <= 16; j += 4 {
		after = after<<4 | shape(word(b, i+j))
	}
	self := after>>16 | uint64(min(bits.TrailingZeros32(v), 5))<<4 | uint64(at&4)<<5
	near := func(j int) uint64 { return uint64(bits.Len(uint(abs(int(v)-int(word(b, i+j)))))+1) / 2 }
	m.contexts(uint64(region),
		self|before&0xff<<8|after>>8&0xff<<16|uint64(at&31)<<24,
		before&0xffffff|after<<24,
		hash(before&0xffffffffffff, after>>16),
		self|m.choices&0xffffffff<<8,
		uint64(v),
		self|near(-16)<<8|near(-8)<<16|near(-4)<<24|near(4)<<32|near(16)<<40,
	)
}

// shape sorts a word into one of 16 classes, which tell sizes, counts, flags and text from addresses.
func shape(v uint32) uint64 {
	switch {
	case v <= 5:
		return uint64(v)
	case v == 1<<32-1:
		return 6
	case v < 1<<12:
		return 7
	case v<<16 == 0:
		return 8 + uint64(v>>24&3)
	case v < 1<<16:
		return 12
	case v < 1<<28:
		return 13
	}
	return 14
}

// A shapeHistory has the shapes of the last 16 words.
type shapeHistory struct {
	shapes uint64
	next   int
}

func (h *shapeHistory) before(b []byte, i int) uint64 {
	for h.next = max(h.next, i-margin); h.next < i; h.next += 4 {
		h.shapes = h.shapes<<4 | shape(word(b, h.next))
	}
	return h.shapes
}
