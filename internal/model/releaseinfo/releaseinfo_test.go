package releaseinfo

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"hyperpack/internal/testkit/formattest"
)

// format1 returns an index as the first release wrote it. Every later release must read it whole.
func format1(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/format1.json")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestFormat1IsReadWhole(t *testing.T) {
	release, err := Decode(bytes.NewReader(format1(t)))
	if err != nil {
		t.Fatal(err)
	}
	formattest.ReadWhole(t, format1(t), release)
}

func TestTheOldestContainerdIsStillRead(t *testing.T) {
	if release, _ := formattest.Sample(t, "testdata/format1-containerd.json", Decode); release.OldestContainerd != "v2.0" {
		t.Errorf("the oldest containerd is %q, want v2.0", release.OldestContainerd)
	}
}

func TestBadIndexesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"format": 2}`:               "a newer hyperpack",
		`{"name": "somebody else's"}`: "no format number",
		`{"format": 1, "tag": "v1", "files": [{"path": "../x"}]}`: "not a path inside",
		`{"format": 1, "tag": "v1", "files": [{"path": "/x"}]}`:   "not a path inside",
		strings.Repeat(" ", maxSize) + "{}":                       "at most 16 MiB",
	} {
		if _, err := Decode(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
