package state

import (
	"os"
	"strings"
	"sync"
	"testing"

	"hyperpack/internal/testkit/fakenode"
)

func TestARecordRefusesAnotherFormatAndDamage(t *testing.T) {
	n, record := fakenode.New(t), Record[string]{Path: "/new/record.json", Format: 1, Private: true}
	if got, err := record.Read(n.Machine); got != "" || err != nil {
		t.Errorf("no record: %q, %v", got, err)
	}
	if err := record.Write(n.Machine, "kept"); err != nil {
		t.Fatal(err)
	}
	if got, err := record.Read(n.Machine); got != "kept" || err != nil {
		t.Errorf("%q, %v", got, err)
	}
	if info, _ := os.Stat(n.Path(record.Path)); info.Mode() != 0o600 {
		t.Errorf("a private record has the mode %v", info.Mode())
	}
	for text, want := range map[string]string{`{"format":2}`: "has format 2", `{"format":`: "is damaged"} {
		n.Write(record.Path, text)
		if _, err := record.Read(n.Machine); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestNoUpdateIsLostAndNoneRevivesARecord(t *testing.T) {
	const writers = 20
	n, count := fakenode.New(t), Record[int]{Path: Dir + "/count.json", Format: 1}
	add := func(i int) int { return i + 1 }
	if err := count.Update(n.Machine, add); err != nil || count.Exists(n.Machine) {
		t.Errorf("Update made a record, or failed: %v", err)
	}
	var all sync.WaitGroup
	for range writers {
		all.Go(func() {
			if err := count.Upsert(n.Machine, add); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if got, err := count.Read(n.Machine); got != writers {
		t.Errorf("%d of %d updates: %v", got, writers, err)
	}
}
