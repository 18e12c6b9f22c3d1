package flagcheck

import (
	"bytes"
	_ "embed"
	"strings"
	"testing"

	"hyperpack/internal/testkit/formattest"
)

//go:embed testdata/format1.json
var format1 []byte

func TestFormat1IsReadWhole(t *testing.T) {
	record, err := Decode(bytes.NewReader(format1))
	if err != nil {
		t.Fatal(err)
	}
	formattest.ReadWhole(t, format1, record)
}

func TestDecodeRefusesWhatItCannotRead(t *testing.T) {
	for text, want := range map[string]string{`{"format": 2}`: "format 2", `{}`: "format 0", `{"format": 1, "compo`: "build the release again"} {
		if _, err := Decode(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
