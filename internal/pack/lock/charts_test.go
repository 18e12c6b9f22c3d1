package lock_test

import (
	"strings"
	"testing"

	"hyperpack/internal/pack/lock"
	"hyperpack/internal/testkit/formattest"
)

func TestChartsPinsStillOpen(t *testing.T) {
	read, stored := formattest.Sample(t, "testdata/format1-charts.lock", lock.Decode)
	if changes := lock.Changes(&lock.Lock{}, read); len(changes) != 2 || changes[0].Kind != "chart" || !strings.HasPrefix(changes[0].New, "0.1.0 ") {
		t.Errorf("the changes are %v", changes)
	}
	if _, err := lock.Decode(strings.NewReader(strings.Replace(stored, "sha256:", "../", 1))); err == nil {
		t.Error("a chart's digest is not checked")
	}
}
