// Package formattest checks that stored data of an earlier format still opens whole.
package formattest

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Sample decodes the file at path, and fails the test unless it is read whole. It also returns the file's text.
func Sample[T any](t testing.TB, path string, decode func(io.Reader) (T, error)) (read T, stored string) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if read, err = decode(bytes.NewReader(data)); err != nil {
		t.Fatal(err)
	}
	ReadWhole(t, data, read)
	return read, string(data)
}

// ReadWhole fails the test unless read, written as JSON again, says all that stored does and no more.
func ReadWhole(t testing.TB, stored []byte, read any) {
	t.Helper()
	written, err := json.Marshal(read)
	if err != nil {
		t.Fatal(err)
	}
	var want, got any
	if err := json.Unmarshal(stored, &want); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(written, &got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("what was read differs from what is stored (-stored +read):\n%s", diff)
	}
}
