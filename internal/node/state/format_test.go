package state

import (
	"os"
	"testing"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/formattest"
)

// readWhole puts a frozen sample at path, and requires that Data holds all of it.
func readWhole[Data any](t *testing.T, sample, path string) {
	t.Helper()
	frozen, err := os.ReadFile("testdata/" + sample)
	if err != nil {
		t.Fatal(err)
	}
	n := fakenode.New(t)
	n.Write(path, string(frozen))
	data, err := machine.ReadRecord[Data](n.Machine, path)
	if err != nil {
		t.Fatal(err)
	}
	formattest.ReadWhole(t, frozen, struct {
		Format int  `json:"format"`
		Data   Data `json:"data"`
	}{1, data})
}

func TestFormat1IsReadWhole(t *testing.T) {
	readWhole[Node](t, "format1.json", NodeFile)
	readWhole[Owned](t, "format1-owned.json", OwnedFile)
	readWhole[Cluster](t, "format1-cluster.json", ClusterFile)
	readWhole[Settings](t, "format1-settings.json", SettingsFile)
	if NodeFile != "/var/lib/hyperkube/node.json" {
		t.Errorf("earlier releases do not look in %s", NodeFile)
	}
}
