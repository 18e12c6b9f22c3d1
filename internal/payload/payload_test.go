package payload_test

import (
	"path"
	"runtime"
	"strings"
	"testing"

	"hyperpack/internal/component"
	"hyperpack/internal/fstree"
	"hyperpack/internal/index"
	"hyperpack/internal/payload"
	"hyperpack/internal/payload/payloadtest"
)

func read(t testing.TB, tree *fstree.Tree, name string) []byte {
	t.Helper()
	entry, ok := tree.Lookup(name)
	if !ok {
		t.Fatalf("the payload lacks %s", name)
	}
	data, err := entry.Content.ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestTreeHoldsOnlyTheReleasesComponentsAndEnablesOnlyTheStartUnit(t *testing.T) {
	release := payloadtest.Release("v1.37.2", component.Kubelet, component.Proxy)
	tree := payloadtest.Tree(t, release)
	var links, units []string
	for _, entry := range tree.Entries() {
		if !payload.Holds(entry.Path) {
			t.Errorf("%s is outside usr/, so a system extension could not hold it", entry.Path)
		}
		if entry.Kind == fstree.SymbolicLink {
			links = append(links, path.Base(entry.Path))
			target, _ := tree.Resolve(entry.Path)
			read(t, tree, target)
		} else if entry.Kind == fstree.Regular && path.Dir(entry.Path) == payload.UnitDir {
			units = append(units, entry.Path)
		}
	}
	if got := strings.Join(links, " "); got != "kube-proxy kubelet "+payload.StartUnit {
		t.Errorf("links: %s", got)
	}
	if len(units) != len(payload.Units(release)) {
		t.Errorf("Units lists %v, and the tree holds %v", payload.Units(release), units)
	}
}

func TestTreeDoesNotDependOnOtherPlatformsOrTargets(t *testing.T) {
	id := func(release *index.Release) string {
		tree := payloadtest.Tree(t, release)
		description, err := payload.Describe(read(t, tree, payload.DataDir+"/"+payload.ContentsName), read(t, tree, payload.DataDir+"/"+index.FileName))
		if err != nil {
			t.Fatal(err)
		}
		return description.ID
	}
	wider := payloadtest.Release("v1.37.2")
	wider.Platforms = append(wider.Platforms, index.Platform{Arch: "other"})
	wider.Files = []index.File{{Path: "SHA256SUMS"}}
	if id(wider) != id(payloadtest.Release("v1.37.2")) {
		t.Error("another platform or file changed the payload")
	}
	if id(wider) == id(payloadtest.Release("v1.37.3")) {
		t.Error("two versions have one ID")
	}
}

func TestTreeNeedsAnArchiveForEachExtraImage(t *testing.T) {
	release := payloadtest.Release("v1.37.2")
	release.Platforms[0].ExtraImages = []index.Image{{Name: "example.test/dns"}}
	if _, err := payload.Tree(payload.Inputs{Release: release, Arch: runtime.GOARCH}); err == nil {
		t.Error("a payload was made without the extra image")
	}
}

func FuzzDescribe(f *testing.F) {
	tree := payloadtest.Tree(f, payloadtest.Release("v1.37.2"))
	release := read(f, tree, payload.DataDir+"/"+index.FileName)
	f.Add(read(f, tree, payload.DataDir+"/"+payload.ContentsName), release)
	f.Add([]byte(`{"format":1,"files":[{"path":"usr/../etc/passwd"}]}`), release)
	f.Add([]byte(`{"format":1}`), []byte(`{"format":1}`))
	f.Fuzz(func(t *testing.T, contents, release []byte) {
		description, err := payload.Describe(contents, release)
		if err != nil {
			return
		}
		_ = description.Platform()
		for _, file := range description.Files {
			if !strings.HasPrefix(path.Clean(file.Path)+"/", "usr/") {
				t.Errorf("accepted %q", file.Path)
			}
		}
	})
}
