package lock_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"hyperpack/internal/pack/lock"
	"hyperpack/internal/testkit/formattest"
)

func TestChartsPinsStillOpen(t *testing.T) {
	stored, err := os.ReadFile("testdata/format1-charts.lock")
	if err != nil {
		t.Fatal(err)
	}
	read, err := lock.Decode(bytes.NewReader(stored))
	if err != nil {
		t.Fatal(err)
	}
	formattest.ReadWhole(t, stored, read)
	if changes := lock.Changes(&lock.Lock{}, read); len(changes) != 2 || changes[0].Kind != "chart" || !strings.HasPrefix(changes[0].New, "0.1.0 ") {
		t.Errorf("the changes are %v", changes)
	}
	if _, err := lock.Decode(strings.NewReader(strings.Replace(string(stored), "sha256:", "../", 1))); err == nil {
		t.Error("a chart's digest is not checked")
	}
}
