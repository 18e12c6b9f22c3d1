package gobinary

import (
	"bytes"
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/testkit/vulntest"
)

func TestInlinedFunctionsAreFound(t *testing.T) {
	program, err := Read(bytes.NewReader(vulntest.Program(t, "v1")))
	if err != nil || program.Code == nil {
		t.Fatalf("got %v, and no functions; check the linker of %s, and raise newestGo", err, runtime.Version())
	}
	const parse = "example.test/lib/parse.v2"
	for symbol, want := range map[string]bool{
		"Inlined": true, "Closure": true, "Nested": true, "Generic": true, "Box.Get": true, "T.Bound": true, "T.Value": true,
		"Dropped": false, "T.Dropped": false, "Listen": false,
	} {
		if got := program.Code.Has(parse, symbol); got != want {
			t.Errorf("%s: got %t", symbol, got)
		}
	}
	if !program.Code.Has("example.test/app", "main") || !program.Code.Has("example.test/lib/serve", "init#1") ||
		!program.Code.Packages[parse] || program.Code.Packages["net/http"] {
		t.Errorf("got the packages %v", program.Code.Packages)
	}
}

func TestAnUnknownGoGivesOnlyModules(t *testing.T) {
	release := strings.Fields(runtime.Version())[0]
	for name, change := range map[string][2]string{
		"version": {release, "go1.99" + release[len("go1.99"):]},
		"table":   {"\xf1\xff\xff\xff\x00\x00", "\xf2\xff\xff\xff\x00\x00"},
	} {
		program, err := Read(bytes.NewReader(bytes.ReplaceAll(vulntest.Program(t, "v1"), []byte(change[0]), []byte(change[1]))))
		if err != nil || program.Code != nil || len(program.Deps) != 3 {
			t.Errorf("with another %s, got %+v, %v", name, program, err)
		}
	}
	bare := bytes.ReplaceAll(vulntest.Program(t, "v1"), []byte(" Go buildinf:"), []byte(" No buildinf:"))
	if program, err := Read(bytes.NewReader(bare)); err != nil || program.GoVersion != "" || program.Code != nil {
		t.Errorf("with no build info, got %+v, %v", program, err)
	}
	if _, err := Read(strings.NewReader("#!/bin/sh\n")); !errors.Is(err, ErrNotGo) {
		t.Errorf("a script gave %v", err)
	}
}

func TestDecoratedNames(t *testing.T) {
	for name, want := range map[string][2]string{
		"a.test/p.(*T).M-fm":   {"a.test/p", "T.M"},
		"a.test/p.F-range1":    {"a.test/p", "F"},
		"a.test/p.F.gowrap1":   {"a.test/p", "F"},
		"a.test/p.T.M.func1.2": {"a.test/p", "T.M"},
		"a.test/p.(*T[go.shape.struct { A b.test/q.U \"x\\\"]\" }]).M": {"a.test/p", "T.M"},
		"a.test/caller.G.(*T).M.func1":                                 {"a.test/p", "T.M"},
		"crypto/internal/fips140/v1.0.0-c2097c7c/aes.New":              {"crypto/internal/fips140/aes", "New"},
		"crypto/internal/fips140/v1%2e0%2e0-c2097c7c.CAST":             {"crypto/internal/fips140", "CAST"},
		// Go 1.27 has inlined closures of these forms, and generic methods.
		"a.test/p%252ev2.(*T).M.func1":                   {"a.test/p.v2", "T.M"},
		"a.test/p%25252ev2.F.func1.func1":                {"a.test/p.v2", "F"},
		"a.test/p.(*T[go.shape.int]).M[go.shape.string]": {"a.test/p", "T.M"},
	} {
		code := &Code{Packages: map[string]bool{}}
		code.add(name, "")
		if slices.Sort(code.symbols); !code.Has(want[0], want[1]) || code.Has(want[0], "U") {
			t.Errorf("%s does not count as just %s", name, want)
		}
	}
}

func FuzzReadCode(f *testing.F) {
	header := append(binary.LittleEndian.AppendUint32(nil, tableMagic), 0, 0, 1, 8)
	for _, word := range []uint64{0, 0, 0, 48, 80} {
		header = binary.LittleEndian.AppendUint64(header, word)
	}
	f.Add(append(header, "runtime.main\x00a/b.(*T[\"]\"]).M.f1\x00"...))
	f.Fuzz(func(t *testing.T, table []byte) {
		if code := readCode(bytes.NewReader(table), binary.LittleEndian, "app"); code != nil && !code.Has("runtime", "main") {
			t.Error("a table without the runtime was believed")
		}
	})
}
