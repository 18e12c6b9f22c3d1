package bindiff

import "encoding/binary"

// A region is a range of the old file in which 4-byte fields may hold addresses.
type region struct {
	start, end int
	form       form
	rules      []rule
}

// A form says where a region's fields may be, and how they hold a number.
type form int

const (
	words form = iota // any aligned little-endian word but zero; also the low half of a 64-bit pointer
	x86               // the displacement of a call, a jump or an operand
	arm64             // B, BL, ADRP, and the ADD, load or store that follows an ADRP
	forms
)

// A rule is one meaning that a field may have: its number, plus base, is an address from low up to high.
type rule struct {
	low, high     int
	base, newBase int
	relative      bool // the field's own offset is added too, as it always is in arm64
}

// reach is how far before and after its start the bytes that describe a field may lie.
const reach = 8

func word(b []byte, i int) uint32       { return binary.LittleEndian.Uint32(b[i:]) }
func putWord(b []byte, i int, v uint32) { binary.LittleEndian.PutUint32(b[i:], v) }

// next returns the first index from i at which a field may start, or end if there is none before that.
// Here and below, b[0] is at the offset origin in its file.
func (f form) next(b []byte, origin, i, end int) int {
	if f == x86 {
		for ; i < end; i++ {
			if op := b[i-1]; op&0xfe == 0xe8 || op&0xc7 == 0x05 || b[i-2] == 0x0f && op&0xf0 == 0x80 {
				return i
			}
		}
		return end
	}
	for i += -(origin + i) & 3; i < end; i += 4 {
		if word(b, i) != 0 {
			return i
		}
	}
	return end
}

// number returns what the field at b[i] holds, before a base is added.
func (f form) number(u *rule, b []byte, origin, i int) (n int, ok bool) {
	if f == arm64 {
		return arm64Target(b, origin, i)
	}
	n = int(int32(word(b, i)))
	if u.relative {
		n += origin + i
	}
	return n, true
}

// address returns the old address that the field at b[i] holds, if the rule can apply to it.
func (f form) address(u *rule, b []byte, origin, i int) (address int, ok bool) {
	n, ok := f.number(u, b, origin, i)
	address = n + u.base
	return address, ok && address >= u.low && address < u.high
}

// rewrite returns the field v as it is when it lies at the offset at in the new file, and holds address.
func (f form) rewrite(u *rule, v uint32, at, address int) uint32 {
	n := address - u.newBase
	switch {
	case f == arm64:
		return arm64Rewrite(v, at, n)
	case u.relative:
		return uint32(n - at)
	}
	return uint32(n)
}

func isBranch(v uint32) bool { return v&0x7c000000 == 0x14000000 }
func isADRP(v uint32) bool   { return v&0x9f000000 == 0x90000000 }

// lowScale returns by how many bits the 12-bit immediate of an ADD, a load or a store is scaled.
func lowScale(v uint32) (scale uint32, ok bool) {
	switch {
	case v&0xffc00000 == 0x91000000:
		return 0, true
	case v&0x3f800000 == 0x3d800000: // a 128-bit register
		return 4, true
	}
	return v >> 30, v&0x3b000000 == 0x39000000
}

// lowBits returns the offset within the page that v adds to the result of adrp.
func lowBits(adrp, v uint32) (offset int, ok bool) {
	scale, ok := lowScale(v)
	if !ok || v>>5&31 != adrp&31 {
		return 0, false
	}
	return int(v >> 10 & 0xfff << scale), true
}

func adrpPage(v uint32, at int) int {
	return at&^0xfff + (int(int32(v<<8)>>13)<<2|int(v>>29&3))<<12
}

func arm64Target(b []byte, origin, i int) (target int, ok bool) {
	v, at := word(b, i), origin+i
	switch before := word(b, i-4); {
	case isBranch(v):
		return at + int(int32(v<<6)>>4), true
	case isADRP(v):
		offset, _ := lowBits(v, word(b, i+4))
		return adrpPage(v, at) + offset, true
	case isADRP(before):
		offset, ok := lowBits(before, v)
		return adrpPage(before, at-4) + offset, ok
	}
	return 0, false
}

func arm64Rewrite(v uint32, at, target int) uint32 {
	switch {
	case isBranch(v):
		return v&0xfc000000 | uint32(target-at)>>2&0x03ffffff
	case isADRP(v):
		pages := uint32(target>>12 - at>>12)
		return v&0x9f00001f | pages&3<<29 | pages>>2&0x7ffff<<5
	}
	scale, _ := lowScale(v)
	return v&^(0xfff<<10) | uint32(target)&0xfff>>scale<<10
}
