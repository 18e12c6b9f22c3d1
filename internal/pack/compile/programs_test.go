package compile

import (
	_ "embed"
	"os"
	"testing"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/testkit/formattest"
)

//go:embed testdata/format1.json
var format1 []byte

func TestFormat1IsReadWhole(t *testing.T) {
	// Any Go program will do for the binary, of which only the list of modules is read.
	self, err := os.Executable()
	must(t, err)
	binary, err := fstree.FromFile(self)
	must(t, err)
	programs, err := newPrograms(map[string]fstree.Content{InfoFile: fstree.Bytes(format1), Hyperkube: binary})
	must(t, err)
	formattest.ReadWhole(t, format1, programs.Info)
}
