package releaseinfo_test

import (
	"strings"
	"testing"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/testkit/formattest"
)

func TestChartsStillOpen(t *testing.T) {
	read, stored := formattest.Sample(t, "testdata/format1-charts.json", releaseinfo.Decode)
	if c := read.Charts[0]; c.ArchiveName() != "chart-a.tgz" || c.ValuesName() != "chart-a.values.yaml" {
		t.Errorf("installed releases have other names than %s and %s", c.ArchiveName(), c.ValuesName())
	}
	for old, edited := range map[string]string{`"name": "a"`: `"name": "../a"`, `"namespace": "a"`: `"namespace": "--all"`, `"valuesSHA256"`: `"other"`} {
		if _, err := releaseinfo.Decode(strings.NewReader(strings.Replace(stored, old, edited, 1))); err == nil {
			t.Errorf("%s was accepted", edited)
		}
	}
}
