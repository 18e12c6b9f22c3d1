package lock_test

import (
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/lock"
	"hyperpack/internal/testkit/formattest"
)

func TestARuntimesPinsStillOpen(t *testing.T) {
	read, stored := formattest.Sample(t, "testdata/format1-runtime.lock", lock.Decode)
	added := lock.Change{Kind: "runtime", Name: compile.ContainerdModule, New: "v2.3.7"}
	if changes := lock.Changes(&lock.Lock{}, read); !slices.Contains(changes, added) {
		t.Errorf("%v is not among %v", added, changes)
	}
	for _, c := range []struct{ old, edited, want string }{
		{`"v2.3.7"`, `"-toolexec=x"`, "not a patch release"},
		{" h1:", " ", "not a line of go.sum"},
		{`"debian": {`, `"other": {`, "no Debian packages"},
		{"pool/", "../", "not a path inside"},
	} {
		_, err := lock.Decode(strings.NewReader(strings.Replace(stored, c.old, c.edited, 1)))
		if err == nil || !strings.Contains(err.Error(), "runtime: ") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s: got %v, want %q", c.edited, err, c.want)
		}
	}
}

func TestRuncsOwnPinsStillOpen(t *testing.T) {
	_, stored := formattest.Sample(t, "testdata/format1-runc.lock", lock.Decode)
	if _, err := lock.Decode(strings.NewReader(strings.Replace(stored, "pool/main/r/runc", "..", 1))); err == nil {
		t.Error("runc's pins are not checked")
	}
}
