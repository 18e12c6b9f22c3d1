package setup

import (
	"bytes"
	"os"
	"testing"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

func TestAddonsArePrivateBeforeAnySetUp(t *testing.T) {
	const index = "usr/lib/hyperkube/release.json"
	n, release := newNode(t), treetest.Release(fakenode.Version)
	release.Addons = []releaseinfo.Addon{{Name: "db", Manifest: "{apiVersion: v1, kind: Secret, metadata: {name: db}}"}}
	// Packages, overlays and system extensions take their modes from this tree.
	entries := treetest.Tree(t, release).Entries()
	for i, entry := range entries {
		if entry.Path == index {
			if entries[i].Mode = 0o644; entry.Mode != 0o600 {
				t.Errorf("the tree gives it the mode %o", entry.Mode)
			}
		}
	}
	// Now it is a bundle as an earlier hyperpack wrote it, over a release as an earlier installer left it.
	n.Unpack(release)
	n.check(os.Chmod(n.Path(index), 0o644))
	b, err := bundle.Verify(t.Context(), bytes.NewReader(treetest.Compress(treetest.Tar(t, entries))))
	n.check(err)
	store, err := installed.Open(n.Root)
	n.check(err)
	defer store.Close()
	n.check(store.Stage(t.Context(), b))
	for _, file := range []string{index, "usr/lib/hyperkube.spare/release.json"} {
		info, err := os.Stat(n.Path(file))
		if n.check(err); info.Mode() != 0o600 {
			t.Errorf("%s has the mode %s", file, info.Mode())
		}
	}
}
