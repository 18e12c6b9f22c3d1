package record

import (
	_ "embed"
	"testing"

	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/formattest"
)

//go:embed testdata/format1.json
var format1 []byte

func TestFormat1IsReadWhole(t *testing.T) {
	m := fakenode.New(t).Machine
	if _, err := m.WriteFile("/var/lib/hyperkube/node.json", format1, 0o644); err != nil {
		t.Fatal(err)
	}
	node, err := ReadIfAny(m)
	if err != nil {
		t.Fatal(err)
	}
	formattest.ReadWhole(t, format1, struct {
		Format int   `json:"format"`
		Data   *Node `json:"data"`
	}{1, node})
}
