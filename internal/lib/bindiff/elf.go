package bindiff

import (
	"bytes"
	"cmp"
	"debug/elf"
	"slices"
	"strings"
)

// A program is an ELF file for amd64 or arm64.
type program struct {
	data     []byte
	file     *elf.File
	bias     int // what a pointer has more than an address
	limit    int // the end of the addresses in use
	sections []section
	buckets  bucketIndex
	table    int // where the bucket index is
}

var codeForms = map[elf.Machine]form{elf.EM_X86_64: x86, elf.EM_AARCH64: arm64}

// readProgram returns nil for any other file.
func readProgram(data []byte) *program {
	f, err := elf.NewFile(bytes.NewReader(data))
	if err != nil || f.Class != elf.ELFCLASS64 || f.Data != elf.ELFDATA2LSB || codeForms[f.Machine] == words {
		return nil
	}
	p := &program{data: data, file: f, limit: len(data)}
	text := f.Section(".text")
	if p.contents(text) == nil || text.Addr > maxAddress {
		return nil
	}
	p.bias = int(text.Addr) - int(text.Offset)
	for _, s := range f.Sections {
		if end := int(s.Addr+s.Size) - p.bias; s.Flags&elf.SHF_ALLOC != 0 && end < len(data)+256<<20 {
			p.limit = max(p.limit, end+1)
		}
	}
	for _, s := range f.Sections {
		if s.Flags&elf.SHF_ALLOC != 0 && p.contents(s) != nil {
			p.addSection(s)
		}
	}
	slices.SortStableFunc(p.sections, func(a, b section) int { return cmp.Compare(a.start, b.start) })
	end := 0
	p.sections = slices.DeleteFunc(p.sections, func(s section) bool {
		overlaps := s.start < end
		end = max(end, s.end)
		return overlaps
	})
	return p
}

// contents returns nil for a section that is missing, or has no bytes in the file.
func (p *program) contents(s *elf.Section) []byte {
	if size := uint64(len(p.data)); s == nil || s.Type == elf.SHT_NOBITS || s.Size == 0 || s.Offset > size || s.Size > size-s.Offset {
		return nil
	}
	return p.data[s.Offset:][:s.Size]
}

func (p *program) add(name string, start, end int, f form, known []byte, rules ...rule) {
	if end = min(end, len(p.data)-reach); start >= reach && start < end {
		p.sections = append(p.sections, section{region{start, end, f, rules}, name, known})
	}
}

// offsets is the rule for offsets into a range.
func offsets(start, end int) rule { return rule{low: start, high: end, base: start} }

func (p *program) offsetsInto(name string) rule {
	if s := p.file.Section(name); p.contents(s) != nil {
		return offsets(int(s.Offset), int(s.Offset+s.Size))
	}
	return rule{}
}

func (p *program) addSection(s *elf.Section) {
	start, end := int(s.Offset), int(s.Offset+s.Size)
	text := p.offsetsInto(".text")
	pointers := rule{low: min(text.low, 4096), high: p.limit, base: -p.bias}
	relative := rule{high: p.limit, relative: true}
	isGo := p.file.Section(".gopclntab") != nil
	switch {
	case s.Flags&elf.SHF_EXECINSTR != 0:
		f := codeForms[p.file.Machine]
		if f == x86 {
			relative.base = 4 // from the end of the instruction
		}
		p.add(s.Name, start, end, f, nil, relative)
	case s.Name == ".gopclntab":
		p.addGoTables(start, end)
	case s.Name == ".typelink":
		p.add(s.Name, start, end, words, nil, p.offsetsInto(".rodata"))
	case s.Name == ".eh_frame_hdr":
		p.add(s.Name, start, end, words, nil, rule{high: p.limit, base: start})
	case s.Name == ".eh_frame", s.Name == ".rodata" && !isGo:
		relative.low, relative.high = text.low, text.high
		p.add(s.Name, start, end, words, nil, relative)
	case isGo && (s.Name == ".rodata" || s.Name == ".go.type" || strings.HasPrefix(s.Name, ".data.rel.ro")):
		// Go's types refer to names, types and methods by offset.
		p.add(s.Name, start, end, words, nil, pointers, offsets(start, end), text)
	case s.Name == ".go.func":
		// Since Go 1.27 function values have a section of their own.
		p.add(s.Name, start, end, words, nil, pointers)
	case s.Flags&elf.SHF_WRITE != 0, s.Type == elf.SHT_RELA, s.Type == elf.SHT_DYNSYM, s.Name == ".itablink": //nolint:misspell // ELF's own name.
		p.add(s.Name, start, end, words, nil, pointers)
	}
}

// pair returns the sections of old that target has too, with the new bases in their rules.
func pair(old, target *program) (sections []section) {
	for _, s := range old.sections {
		i := slices.IndexFunc(target.sections, func(t section) bool {
			return t.name == s.name && t.form == s.form && len(t.rules) == len(s.rules)
		})
		if i >= 0 && len(sections) < maxRegions {
			for k := range s.rules {
				s.rules[k].newBase = target.sections[i].rules[k].base
			}
			sections = append(sections, s)
		}
	}
	return sections
}
