// Package formattest checks that stored data of an earlier format still opens whole.
package formattest

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
)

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
