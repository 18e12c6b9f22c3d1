// Package gobinary reads what a Go program for Linux links: its modules, packages and functions.
// It needs no symbol table, so the program may be stripped.
package gobinary

import (
	"bufio"
	"bytes"
	"cmp"
	"debug/buildinfo"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"go/version"
	"io"
	"runtime/debug"
	"slices"
	"strings"
)

// ErrNotGo marks any other kind of file.
var ErrNotGo = errors.New("not a Go program")

// Program is a Go program.
type Program struct {
	// BuildInfo is empty for a Go program that has none.
	debug.BuildInfo
	// Code is nil if the program's table of functions is not in a known form.
	Code *Code
}

// Read reads a program.
func Read(r io.ReaderAt) (program *Program, err error) {
	// The reader of ELF is not hardened against hostile input.
	defer func() {
		if cause := recover(); cause != nil {
			program, err = nil, fmt.Errorf("it is too damaged to read: %v", cause)
		}
	}()
	file, err := elf.NewFile(r)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotGo, err)
	}
	at := slices.IndexFunc(file.Sections, func(s *elf.Section) bool { return strings.HasSuffix(s.Name, ".gopclntab") })
	info, err := buildinfo.Read(r)
	if err != nil && at < 0 && file.Section(".go.buildinfo") == nil {
		return nil, ErrNotGo
	}
	info = cmp.Or(info, &debug.BuildInfo{})
	program = &Program{BuildInfo: *info}
	if language := version.Lang(strings.Fields(info.GoVersion + " unknown")[0]); at >= 0 && file.Sections[at].ReaderAt != nil &&
		version.Compare(language, oldestGo) >= 0 && version.Compare(language, newestGo) <= 0 {
		program.Code = readCode(file.Sections[at], file.ByteOrder, info.Path)
	}
	return program, nil
}

// The linkers of these versions put the name of every function that they keep into one table, and also that of
// every function that is inlined into one. Before newestGo is raised, TestInlinedFunctionsAreFound must pass with it.
const (
	oldestGo, newestGo = "go1.20", "go1.27"
	tableMagic         = 0xfffffff1
	// maxName is far above the longest instance of a generic function.
	maxName = 4 << 20
)

// readCode reads the names in the runtime's pclntab. Its header has eight bytes and then words, of which the fourth
// and fifth say where the names start and end.
func readCode(table io.ReaderAt, order binary.ByteOrder, mainPath string) *Code {
	var header [8 + 5*8]byte
	if _, err := table.ReadAt(header[:], 0); err != nil || order.Uint32(header[:]) != tableMagic {
		return nil
	}
	var start, end int64
	switch words := header[8:]; header[7] {
	case 4:
		start, end = int64(order.Uint32(words[3*4:])), int64(order.Uint32(words[4*4:]))
	case 8:
		start, end = int64(order.Uint64(words[3*8:])), int64(order.Uint64(words[4*8:]))
	}
	if start <= 0 || end <= start {
		return nil
	}
	source := &io.LimitedReader{R: io.NewSectionReader(table, start, end-start), N: end - start}
	names := bufio.NewScanner(source)
	names.Buffer(make([]byte, 256<<10), maxName)
	names.Split(func(data []byte, _ bool) (int, []byte, error) {
		if name, _, found := bytes.Cut(data, []byte{0}); found {
			return len(name) + 1, name, nil
		}
		return 0, nil, nil
	})
	code := &Code{Packages: map[string]bool{}}
	for names.Scan() {
		code.add(names.Text(), mainPath)
	}
	slices.Sort(code.symbols)
	code.symbols = slices.Clone(slices.Compact(code.symbols))
	if names.Err() != nil || source.N > 0 || !code.Has("runtime", "main") {
		return nil
	}
	return code
}
