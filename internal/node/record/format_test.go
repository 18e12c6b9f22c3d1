package record

import (
	_ "embed"
	"path/filepath"
	"testing"

	"hyperpack/internal/node/host"
	"hyperpack/internal/testkit/formattest"
)

//go:embed testdata/format1.json
var format1 []byte

func TestFormat1IsReadWhole(t *testing.T) {
	root := t.TempDir()
	if _, err := host.WriteFile(filepath.Join(root, "var/lib/hyperkube/node.json"), format1, 0o644); err != nil {
		t.Fatal(err)
	}
	node, err := ReadIfAny(root)
	if err != nil {
		t.Fatal(err)
	}
	formattest.ReadWhole(t, format1, struct {
		Format int   `json:"format"`
		Data   *Node `json:"data"`
	}{1, node})
}
