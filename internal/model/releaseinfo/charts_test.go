package releaseinfo_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/testkit/formattest"
)

func TestChartsStillOpen(t *testing.T) {
	stored, err := os.ReadFile("testdata/format1-charts.json")
	if err != nil {
		t.Fatal(err)
	}
	read, err := releaseinfo.Decode(bytes.NewReader(stored))
	if err != nil {
		t.Fatal(err)
	}
	formattest.ReadWhole(t, stored, read)
	if c := read.Charts[0]; c.ArchiveName() != "chart-a.tgz" || c.ValuesName() != "chart-a.values.yaml" {
		t.Errorf("installed releases have other names than %s and %s", c.ArchiveName(), c.ValuesName())
	}
	for old, edited := range map[string]string{`"name": "a"`: `"name": "../a"`, `"namespace": "a"`: `"namespace": "--all"`, `"valuesSHA256"`: `"other"`} {
		if _, err := releaseinfo.Decode(strings.NewReader(strings.Replace(string(stored), old, edited, 1))); err == nil {
			t.Errorf("%s was accepted", edited)
		}
	}
}
