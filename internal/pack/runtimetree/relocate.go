package runtimetree

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// hostPaths match the strings by which glibc's loader finds the host's libraries: its cache, its list of
// libraries to preload, and its default folders, which follow one another.
var hostPaths = []*regexp.Regexp{
	regexp.MustCompile(`/etc/ld\.so\.cache\x00`),
	regexp.MustCompile(`/etc/ld\.so\.preload\x00`),
	regexp.MustCompile(`((/usr)?/lib/([\w-]+/)?\x00){2,}`),
}

var topFolder = regexp.MustCompile(`(^|\x00)/(etc|lib|usr)/`)

// isolateLoader returns a loader that cannot find a library of the host's. Those are built for another
// C library, and would otherwise come in as preloads or as the modules that nsswitch.conf names.
// Each path moves below /sys, which has a name of the same length, and in which nobody can put a file.
func isolateLoader(loader []byte) ([]byte, error) {
	for _, paths := range hostPaths {
		if !paths.Match(loader) {
			return nil, fmt.Errorf("it has no string like %s", paths)
		}
		loader = paths.ReplaceAllFunc(loader, func(found []byte) []byte { return topFolder.ReplaceAll(found, []byte("$1/sys/")) })
	}
	return loader, nil
}

// interpreterOf returns the loader that a program names, which is "" for a static one.
func interpreterOf(program []byte) (string, error) {
	file, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		return "", err
	}
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			name, err := io.ReadAll(segment.Open())
			return strings.TrimRight(string(name), "\x00"), err
		}
	}
	return "", nil
}

// elfTables are the parts of a 64-bit program that relocate rewrites.
type elfTables struct {
	order    binary.ByteOrder
	header   elf.Header64
	segments []elf.Prog64
	sections []elf.Section64
	// dynamicSection indexes sections.
	dynamicSection int
	dynamic        []elf.Dyn64
	// names is the string table of the dynamic section.
	names []byte
}

func readTables(program []byte) (*elfTables, error) {
	file, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		return nil, err
	}
	t := &elfTables{order: file.ByteOrder}
	t.dynamicSection = slices.IndexFunc(file.Sections, func(s *elf.Section) bool { return s.Type == elf.SHT_DYNAMIC })
	if file.Class != elf.ELFCLASS64 || t.dynamicSection < 0 || int(file.Sections[t.dynamicSection].Link) >= len(file.Sections) {
		return nil, errors.New("it is not a 64-bit program with a dynamic section")
	}
	dynamic := file.Sections[t.dynamicSection]
	t.segments, t.sections = make([]elf.Prog64, len(file.Progs)), make([]elf.Section64, len(file.Sections))
	t.dynamic = make([]elf.Dyn64, min(dynamic.Size, uint64(len(program)))/uint64(binary.Size(elf.Dyn64{})))
	if _, err := binary.Decode(program, t.order, &t.header); err != nil {
		return nil, err
	}
	if t.names, err = file.Sections[dynamic.Link].Data(); err != nil {
		return nil, err
	}
	if err := errors.Join(decodeAt(program, t.header.Phoff, t.order, t.segments), decodeAt(program, t.header.Shoff, t.order, t.sections),
		decodeAt(program, dynamic.Offset, t.order, t.dynamic)); err != nil {
		return nil, err
	}
	return t, nil
}

func decodeAt(data []byte, offset uint64, order binary.ByteOrder, into any) error {
	_, err := binary.Decode(data[min(offset, uint64(len(data))):], order, into)
	return err
}

// segmentAlign is the largest page size of any supported processor.
const segmentAlign = 64 << 10

// relocate returns a dynamic program that names another loader, and looks for its libraries in libraryDir.
//
// No code or data moves. The two paths go into a new segment at the end, with a copy of the string table.
// Its header takes the place of the last note's, and the search path takes that of the slot for debuggers.
func relocate(program []byte, loader, libraryDir string) ([]byte, error) {
	t, err := readTables(program)
	if err != nil {
		return nil, err
	}
	note, lastLoad, end := -1, -1, uint64(0)
	for i, segment := range t.segments {
		if kind := elf.ProgType(segment.Type); kind == elf.PT_NOTE {
			note = i
		} else if kind == elf.PT_LOAD {
			lastLoad, end = i, max(end, segment.Vaddr+segment.Memsz)
		}
	}
	has := func(tag elf.DynTag) bool {
		return slices.ContainsFunc(t.dynamic, func(entry elf.Dyn64) bool { return elf.DynTag(entry.Tag) == tag })
	}
	if lastLoad < 0 || note < lastLoad || !has(elf.DT_DEBUG) || has(elf.DT_RPATH) || has(elf.DT_RUNPATH) {
		return nil, errors.New("its headers have no room for a search path, or have one already")
	}

	alignUp := func(n uint64) uint64 { return (n + segmentAlign - 1) / segmentAlign * segmentAlign }
	offset, address := alignUp(uint64(len(program))), alignUp(end)
	names, interpreter := slices.Concat(t.names, []byte(libraryDir+"\x00")), []byte(loader+"\x00")
	namesSize, interpreterSize := uint64(len(names)), uint64(len(interpreter))
	for i := range t.dynamic {
		if entry := &t.dynamic[i]; elf.DynTag(entry.Tag) == elf.DT_STRTAB {
			entry.Val = address
		} else if elf.DynTag(entry.Tag) == elf.DT_STRSZ {
			entry.Val = namesSize
		} else if elf.DynTag(entry.Tag) == elf.DT_DEBUG {
			// Unlike DT_RUNPATH, this also holds for the libraries' own libraries, and wins over LD_LIBRARY_PATH.
			*entry = elf.Dyn64{Tag: int64(elf.DT_RPATH), Val: uint64(len(t.names))}
		}
	}
	dynamic := t.sections[t.dynamicSection]
	table := &t.sections[dynamic.Link]
	table.Off, table.Addr, table.Size = offset, address, namesSize
	for i := range t.segments {
		if s := &t.segments[i]; elf.ProgType(s.Type) == elf.PT_INTERP {
			old := slices.IndexFunc(t.sections, func(section elf.Section64) bool { return section.Off == s.Off && section.Size == s.Filesz })
			s.Off, s.Vaddr, s.Paddr, s.Filesz, s.Memsz = offset+namesSize, address+namesSize, address+namesSize, interpreterSize, interpreterSize
			if old >= 0 {
				t.sections[old].Off, t.sections[old].Addr, t.sections[old].Size = s.Off, s.Vaddr, s.Filesz
			}
		}
	}
	t.segments = slices.Insert(slices.Delete(t.segments, note, note+1), lastLoad+1, elf.Prog64{
		Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R), Off: offset, Vaddr: address, Paddr: address,
		Filesz: namesSize + interpreterSize, Memsz: namesSize + interpreterSize, Align: segmentAlign,
	})

	moved := slices.Concat(program, make([]byte, offset-uint64(len(program))), names, interpreter)
	encodeAt := func(at uint64, table any) error {
		_, err := binary.Encode(moved[at:], t.order, table)
		return err
	}
	return moved, errors.Join(encodeAt(t.header.Phoff, t.segments), encodeAt(t.header.Shoff, t.sections), encodeAt(dynamic.Off, t.dynamic))
}
