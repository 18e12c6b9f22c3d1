package bundled_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"hyperpack/internal/model/bundled"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/testkit/formattest"
)

func TestFormat1StillUnpacks(t *testing.T) {
	var want releaseinfo.Runtime
	described, err1 := os.ReadFile("testdata/format1.json")
	archive, err2 := os.ReadFile("testdata/format1.tar.zst")
	if err := errors.Join(err1, err2, json.Unmarshal(described, &want)); err != nil {
		t.Fatal(err)
	}
	formattest.ReadWhole(t, described, want)
	dir := t.TempDir()
	if err := bundled.Unpack(t.Context(), bytes.NewReader(archive), &want, dir); err != nil {
		t.Fatal(err)
	}
	if text, err := os.ReadFile(filepath.Join(dir, bundled.BinDir, bundled.Runc)); string(text) != "a program" {
		t.Errorf("runc is %q, %v", text, err)
	}
}
