package bindiff

import (
	"bytes"
	"debug/elf"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
)

const goProgram = `package main

import "strconv"

func main() {
	// more
	println(strconv.Itoa(len(greeting)))
}

var greeting = "hello"
`

// buildGo returns the program, with code in place of its comment.
func buildGo(t *testing.T, code string) []byte {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/main.go", []byte(strings.Replace(goProgram, "// more", code, 1)), 0o644))
	cmd := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", "-o", "program", "main.go")
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	data, err := os.ReadFile(dir + "/program")
	must(t, err)
	return data
}

func TestGoPrograms(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the go command makes no ELF files here")
	}
	// This links more of the runtime, and so moves all that follows.
	old, target := buildGo(t, ""), buildGo(t, "c := make(chan int, 1); c <- 1; println(len(c), complex(1, 2))")
	patch := roundTrip(t, nil, old, target)

	t.Run("prediction saves most of a patch", func(t *testing.T) {
		plain := roundTrip(t, plainPlan(old, target), old, target)
		t.Logf("%d bytes, and %d without prediction, for a program of %d", len(patch), len(plain), len(target))
		if len(patch) > len(plain)/4 {
			t.Error("it saves too little")
		}
	})
	t.Run("this Go's tables are understood", func(t *testing.T) {
		p := readProgram(target)
		for _, name := range []string{"go units", "go list", "go records", "go funcdata"} {
			if !slices.ContainsFunc(p.sections, func(s section) bool { return s.name == name }) {
				t.Errorf("%q is not found, so patches will be larger; update gotables.go", name)
			}
		}
		for _, in := range p.file.Sections {
			if in.Type == elf.SHT_PROGBITS && in.Flags&elf.SHF_ALLOC != 0 && in.Name != ".gopclntab" &&
				!slices.ContainsFunc(p.sections, func(s section) bool { return s.name == in.Name }) {
				t.Errorf("addresses in %s are not predicted, so patches will be larger; update elf.go", in.Name)
			}
		}
		if p.buckets.size == 0 || !bytes.HasPrefix(target[p.table:], p.buckets.table(target[p.buckets.list:])) {
			t.Error("the linker's bucket index is not the computed one; update gotables.go")
		}
	})
	t.Run("the bytes are the same every time", func(t *testing.T) {
		if !bytes.Equal(patch, roundTrip(t, nil, old, target)) {
			t.Error("they differ")
		}
	})
	t.Run("damaged headers and unknown tables cost only bytes", func(t *testing.T) {
		table := int(readProgram(old).file.Section(".gopclntab").Offset)
		for seed := range uint64(10) {
			r := rand.New(rand.NewPCG(seed, 0))
			damaged := slices.Clone(old)
			for range 4 {
				damaged[64+r.IntN(1400)] = byte(r.Uint32())
			}
			damaged[table+int(seed)*8%goHeaderSize+r.IntN(2)] ^= 4 << r.IntN(6)
			if seed%2 == 0 {
				roundTrip(t, nil, damaged, target)
			} else {
				roundTrip(t, nil, target, damaged)
			}
		}
	})
}
