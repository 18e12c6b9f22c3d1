package releaseinfo

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/model/component"
	"hyperpack/internal/testkit/formattest"
)

func TestAReleaseWithNoRowsHasTheBuiltInOnes(t *testing.T) {
	release, err := Decode(bytes.NewReader(format1(t)))
	if err != nil {
		t.Fatal(err)
	}
	if rows := release.Rows(); len(rows) == 0 || len(rows) != len(release.Components) {
		t.Errorf("the components %v have %d rows", release.Components, len(rows))
	}
}

func TestRowsSurviveBeingStored(t *testing.T) {
	release := Release{Format: Format, Tag: "v1", Table: component.All()}
	for _, c := range release.Table {
		release.Components = append(release.Components, c.Name)
	}
	data, err := release.Encode()
	if err != nil {
		t.Fatal(err)
	}
	read, err := Decode(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(component.All(), read.Rows()); diff != "" {
		t.Error(diff)
	}
}

func TestTheFirstRowsAndProgramsAreReadWhole(t *testing.T) {
	data, err := os.ReadFile("testdata/format1-rows.json")
	if err != nil {
		t.Fatal(err)
	}
	release, err := Decode(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	formattest.ReadWhole(t, data, release)
	if gateway, ok := release.Row("gateway"); !ok || !gateway.IsStaticPod() || !gateway.Server.Flags.Has("listen") {
		t.Errorf("a row that the built-in table lacks was read as %+v", gateway)
	}
}

func TestBadRowsAreRefused(t *testing.T) {
	const pod = `"name": "a", "hostLink": true, "server": {"staticPod": true, "cpu": "1", "memory": `
	for rows, want := range map[string]string{
		`{"name": "../x"}`:                              `the name "../x" is invalid`,
		`{"name": "a", "short": "A b"}`:                 `the name "A b" is invalid`,
		`{"name": "a"}, {"name": "a"}`:                  "has a twice",
		`{"name": "a", "server": {}}`:                   "needs a link on the host",
		`{` + pod + `"1Mi"}}`:                           "needs an image",
		`{"image": true, ` + pod + `"lots"}}`:           "needs requests",
		`{"name": "a", "server": {"flags": ["stray"]}}`: "neither a flag",
	} {
		_, err := Decode(strings.NewReader(`{"format": 1, "tag": "v1", "table": [` + rows + `]}`))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", rows, err, want)
		}
	}
}
