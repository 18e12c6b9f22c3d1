package installtree_test

import (
	"path"
	"runtime"
	"strings"
	"testing"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/etcdmove"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/testkit/treetest"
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
	release := treetest.Release("v1.37.2", component.Kubelet, component.Proxy)
	tree := treetest.Tree(t, release)
	var links, units []string
	for _, entry := range tree.Entries() {
		if !installtree.Holds(entry.Path) {
			t.Errorf("%s is outside usr/, so a system extension could not hold it", entry.Path)
		}
		if entry.Kind == fstree.SymbolicLink {
			links = append(links, path.Base(entry.Path))
			target, _ := tree.Resolve(entry.Path)
			read(t, tree, target)
		} else if entry.Kind == fstree.Regular && path.Dir(entry.Path) == installtree.UnitDir {
			units = append(units, entry.Path)
		}
	}
	if got := strings.Join(links, " "); got != "kube-proxy kubelet "+installtree.StartUnit {
		t.Errorf("links: %s", got)
	}
	if len(units) != len(installtree.Units(release)) {
		t.Errorf("Units lists %v, and the tree holds %v", installtree.Units(release), units)
	}
}

func TestTreeDoesNotDependOnOtherPlatformsOrTargets(t *testing.T) {
	id := func(release *releaseinfo.Release) string {
		tree := treetest.Tree(t, release)
		description, err := installtree.Describe(read(t, tree, installtree.DataDir+"/"+installtree.ContentsName), read(t, tree, installtree.DataDir+"/"+releaseinfo.FileName))
		if err != nil {
			t.Fatal(err)
		}
		return description.ID
	}
	wider := treetest.Release("v1.37.2")
	wider.Platforms = append(wider.Platforms, releaseinfo.Platform{Arch: "other"})
	wider.Files = []releaseinfo.File{{Path: "SHA256SUMS"}}
	if id(wider) != id(treetest.Release("v1.37.2")) {
		t.Error("another platform or file changed the payload")
	}
	if id(wider) == id(treetest.Release("v1.37.3")) {
		t.Error("two versions have one ID")
	}
}

func TestTreeNeedsAnArchiveForEachExtraImage(t *testing.T) {
	release := treetest.Release("v1.37.2")
	release.Platforms[0].ExtraImages = []releaseinfo.Image{{Name: "example.test/dns"}}
	if _, err := installtree.Tree(installtree.Inputs{Release: release, Arch: runtime.GOARCH}); err == nil {
		t.Error("a payload was made without the extra image")
	}
}

func FuzzDescribe(f *testing.F) {
	tree := treetest.Tree(f, treetest.Release("v1.37.2"))
	release := read(f, tree, installtree.DataDir+"/"+releaseinfo.FileName)
	f.Add(read(f, tree, installtree.DataDir+"/"+installtree.ContentsName), release)
	f.Add([]byte(`{"format":1,"files":[{"path":"usr/../etc/passwd"}]}`), release)
	f.Add([]byte(`{"format":1}`), []byte(`{"format":1}`))
	f.Fuzz(func(t *testing.T, contents, release []byte) {
		description, err := installtree.Describe(contents, release)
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

func TestTheMonitorCanWriteTheRecordOfAMove(t *testing.T) {
	tree := treetest.Tree(t, treetest.Release("v1.37.3"))
	_, rest, found := strings.Cut(string(read(t, tree, "usr/lib/systemd/system/"+installtree.MonitorUnit)), "\nReadWritePaths=-")
	if dir, _, _ := strings.Cut(rest, "\n"); !found || !strings.HasPrefix(etcdmove.File, dir+"/") {
		t.Errorf("its sandbox lets it write only %q", dir)
	}
}
