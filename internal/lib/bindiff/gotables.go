package bindiff

import (
	"bytes"
	"encoding/binary"
)

// The layout of Go's function table, since Go 1.20.
const (
	goMagic      = 0xfffffff1
	goHeaderSize = 72
	funcWords    = 11 // of a function's record, before its two arrays of offsets
)

// The rules of a function's record, from 1.
const (
	toPCData = 1 + iota
	toFuncData
	toText
	toName
	toUnit
)

var funcFields = [funcWords]byte{0: toText, 1: toName, 4: toPCData, 5: toPCData, 6: toPCData, 8: toUnit}

// addGoTables adds the parts of .gopclntab, unless their layout is unknown.
func (p *program) addGoTables(start, end int) {
	if end-start < goHeaderSize || word(p.data, start) != goMagic {
		return
	}
	header := func(i int) int { return int(min(binary.LittleEndian.Uint64(p.data[start+8*i:]), MaxSize)) }
	count := header(1)
	names, units, files, pcData, list := start+header(4), start+header(5), start+header(6), start+header(7), start+header(8)
	records := list + 8*count + 4
	if names > units || units > files || files > pcData || pcData > list || records > end || count == 0 || list%4 != 0 {
		return
	}
	listFields, recordFields := bytes.Repeat([]byte{1, 2}, count+1), p.funcFields(list, count, end)
	recordsEnd := records + 4*len(recordFields)
	funcData := p.funcDataStart(recordsEnd, end)
	text, name := p.offsetsInto(".text"), offsets(names, units)
	// A record has its unit's index, not an offset. Spare addresses stand for those, and moves map them.
	unit := offsets(p.limit, p.limit+(files-units)/4)

	p.add("go units", units, files, words, nil, offsets(files, pcData))
	p.add("go list", list, records, words, listFields, text, offsets(list, recordsEnd))
	p.add("go records", records, recordsEnd, words, recordFields, offsets(pcData, list), offsets(funcData, end), text, name, unit)
	p.findBuckets(list, count, recordsEnd, end)
	if p.buckets.size > 0 {
		end = p.table
	}
	// Inlined calls have names, stack objects have pointer masks, and wrappers have a function.
	p.add("go funcdata", funcData, end, words, nil, name, p.offsetsInto(".rodata"), text)
}

// funcFields returns the rule of each word from the end of the list to the end of the last record.
func (p *program) funcFields(list, count, end int) (known []byte) {
	records := list + 8*count + 4
	for i := range count {
		at := list + int(word(p.data, list+8*i+4))
		if at < records+4*len(known) || at%4 != 0 || at+4*funcWords > end {
			break
		}
		pcData, funcData := int(word(p.data, at+28)), int(p.data[at+43])
		if at+4*(funcWords+pcData+funcData) > end {
			break
		}
		known = append(known, make([]byte, (at-records)/4-len(known))...)
		known = append(known, funcFields[:]...)
		for j := range pcData + funcData {
			known = append(known, byte(toPCData+bitOf(j >= pcData)))
		}
	}
	return known
}

// funcDataStart returns the first address from start on to which the module's description points, or else end.
func (p *program) funcDataStart(start, end int) int {
	module := p.contents(p.file.Section(".go.module"))
	for i := 0; i+8 <= len(module); i += 8 {
		if address := int(binary.LittleEndian.Uint64(module[i:])) - p.bias; address >= start {
			end = min(end, address)
		}
	}
	return end
}

// findBuckets looks between start and end for the table by which Go finds the function at an address.
func (p *program) findBuckets(list, count, start, end int) {
	x := bucketIndex{list: list, count: count, stride: 8, step: 256, group: 16}
	steps := (int(word(p.data, list+8*count)) - int(word(p.data, list))) / x.step
	if x.size = steps / x.group * (4 + x.group); x.size <= 0 || x.size > maxTableSize || x.listSize() > maxListSize {
		return
	}
	table := x.table(p.data[list:])
	if i := bytes.LastIndex(p.data[start:end], table[:min(len(table), 64)]); i >= 0 && start+i+x.size <= end {
		p.buckets, p.table = x, start+i
	}
}
