package trust_test

import (
	"os"
	"testing"

	"hyperpack/internal/node/release/trust"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
)

func frozen(t *testing.T) (*fakenode.Node, trust.Policy) {
	t.Helper()
	sample, err := os.ReadFile("testdata/format1.json")
	if err != nil {
		t.Fatal(err)
	}
	n := fakenode.New(t)
	n.Write("/var/lib/hyperkube/trust.json", string(sample))
	keys, err := trust.Read(n.Machine)
	if err != nil {
		t.Fatal(err)
	}
	return n, keys
}

func TestFormat1IsReadWhole(t *testing.T) {
	n, keys := frozen(t)
	if err := keys.Write(n.Machine, "/again"); err != nil || n.Text("/again") != n.Text(state.TrustFile.Path) {
		t.Errorf("%v: written again, it is %s", err, n.Text("/again"))
	}
	// These are from openssl and sha256sum.
	if want := "the key 47b48c14f741cee4 or 3640e52909bcb72f"; keys.Keys.String() != want {
		t.Errorf("got %s, want %s", keys.Keys, want)
	}
}

func TestADamagedFileNeverMeansAnyRelease(t *testing.T) {
	n, keys := frozen(t)
	for _, text := range []string{"", "{", `{"format":1}`, `{"format":2}`, `{"format":1,"data":{"keys":["AAAA"]}}`} {
		n.Write(state.TrustFile.Path, text)
		if _, err := trust.Read(n.Machine); err == nil {
			t.Errorf("%q was read", text)
		}
		if err := keys.Remember(n.Machine); err != nil {
			t.Errorf("%q was not replaced: %v", text, err)
		}
	}
}

func TestNoLinkIsFollowedOutOfAnImage(t *testing.T) {
	_, keys := frozen(t)
	image, outside := fakenode.New(t), t.TempDir()
	image.Write("/var/lib/other", "")
	if err := os.Symlink(outside, image.Path("/var/lib/hyperkube")); err != nil {
		t.Fatal(err)
	}
	err := keys.Remember(image.Machine)
	if entries, _ := os.ReadDir(outside); err == nil || len(entries) > 0 {
		t.Errorf("%v, and %v was written outside", err, entries)
	}
}
