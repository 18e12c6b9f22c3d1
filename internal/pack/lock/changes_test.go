package lock

import (
	_ "embed"
	"reflect"
	"strings"
	"testing"

	"hyperpack/internal/testkit/formattest"
)

//go:embed testdata/format1-changes.lock
var withChanges string

func TestPatchesAndModulesAreReadWholeAndListed(t *testing.T) {
	formattest.ReadWhole(t, []byte(withChanges), decode(t, withChanges))
	want := []Change{
		{Kind: "module", Name: "example.test/folder", New: "h1:" + strings.Repeat("A", 43) + "="},
		{Kind: "module", Name: "example.test/forked", New: "example.test/fork@v1.0.1"},
		{Kind: "patch", Name: "0001-fix.patch", New: "sha256:" + strings.Repeat("ab", 32)},
	}
	if got := Changes(decode(t, format1(t)), decode(t, withChanges)); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
