package bindiff

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
)

// A toyFunc is some code that refers to other functions, by their ids.
type toyFunc struct {
	id    int
	code  []byte
	calls []int
}

func randomBytes(r *rand.Rand, n, alphabet int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(r.IntN(alphabet))
	}
	return b
}

// toyVersions returns a program's functions before and after some are added and changed.
func toyVersions(r *rand.Rand, count int) (before, after []toyFunc) {
	newFunc := func(id int) toyFunc {
		return toyFunc{id, randomBytes(r, 16+4*r.IntN(12), 64), []int{r.IntN(count), r.IntN(count)}}
	}
	for id := range count {
		f := newFunc(id)
		before = append(before, f)
		switch id % 50 {
		case 10:
			after = append(after, newFunc(count+id))
		case 30:
			f.code = slices.Clone(f.code)
			f.code[5] += 8
		}
		after = append(after, f)
	}
	return before, after
}

// A toy is a linked program: code in one form, a list of the functions, and its bucket index.
type toy struct {
	data        []byte
	list, table int
	buckets     bucketIndex
}

const toyHeader, toyBias = 64, 0x400000

// link encodes instructions by the processors' manuals, and shares no code with region.go.
func link(funcs []toyFunc, f form) toy {
	entries, end := map[int]int{}, toyHeader
	for _, fn := range funcs {
		entries[fn.id] = end
		end += len(fn.code) + 12
	}
	b := make([]byte, toyHeader)
	put := func(words ...int) {
		for _, v := range words {
			b = binary.LittleEndian.AppendUint32(b, uint32(v))
		}
	}
	for _, fn := range funcs {
		b = append(b, fn.code...)
		callee, operand := entries[fn.calls[0]], entries[fn.calls[1]]
		if f == x86 {
			b = append(b, 0xe8) // CALL
			put(callee - len(b) - 4)
			b = append(b, 0x48, 0x8d, 0x05) // LEA
			put(operand - len(b) - 4)
			continue
		}
		put(0x94000000 | (callee-len(b))/4&(1<<26-1))                       // BL
		pages, use := operand/4096-len(b)/4096, 0x91000000|operand%4096<<10 // ADD
		if fn.id%2 == 0 {
			use = 0xb9400000 | operand%4096/4<<10 // LDR of a word
		}
		put(0x90000000|pages&3<<29|pages>>2&(1<<19-1)<<5|27, use|27<<5) // ADRP into R27
	}
	list := len(b)
	for _, fn := range funcs {
		put(entries[fn.id]-toyHeader, entries[fn.calls[0]]+toyBias)
	}
	x := bucketIndex{size: end / 64 / 8 * 12, list: list, count: len(funcs), stride: 8, step: 64, group: 8}
	return toy{append(b, x.table(b[list:])...), list, len(b), x}
}

// toyPlan chooses a plan for two toys as choosePlan does for ELF files.
func toyPlan(old, target toy, f form) *plan {
	describe := func(t toy) *program {
		p := &program{data: t.data, buckets: t.buckets, table: t.table}
		p.add("code", toyHeader, t.list, f, nil, rule{high: t.list, relative: true, base: 4 * bitOf(f == x86)})
		p.add("list", t.list, t.table, words, nil, offsets(toyHeader, t.list), rule{high: t.list, base: -toyBias})
		return p
	}
	return programPlan(describe(old), describe(target))
}
