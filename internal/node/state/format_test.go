package state

import (
	"os"
	"testing"

	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/formattest"
)

// readWhole puts a frozen sample at the record's path, and requires that Data holds all of it.
func readWhole[Data any](t *testing.T, sample string, record Record[Data]) {
	t.Helper()
	frozen, err := os.ReadFile("testdata/" + sample)
	if err != nil {
		t.Fatal(err)
	}
	n := fakenode.New(t)
	n.Write(record.Path, string(frozen))
	data, err := record.Read(n.Machine)
	if err != nil {
		t.Fatal(err)
	}
	formattest.ReadWhole(t, frozen, struct {
		Format int  `json:"format"`
		Data   Data `json:"data"`
	}{1, data})
}

func TestFormat1IsReadWhole(t *testing.T) {
	readWhole(t, "format1.json", NodeFile)
	readWhole(t, "format1-owned.json", OwnedFile)
	readWhole(t, "format1-cluster.json", ClusterFile)
	readWhole(t, "format1-settings.json", SettingsFile)
	readWhole(t, "format1-crio-pins.json", CRIOPinsFile)
	if NodeFile.Path != "/var/lib/hyperkube/node.json" {
		t.Errorf("earlier releases do not look in %s", NodeFile.Path)
	}
}
