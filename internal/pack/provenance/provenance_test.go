package provenance

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/imagesource"
	"hyperpack/internal/pack/lock"
	"hyperpack/internal/testkit/formattest"
	"hyperpack/internal/testkit/treetest"
)

func sample() *Statement {
	on := releaseinfo.Platform{
		Arch: "amd64", Modules: treetest.ChangedModules(), Images: []releaseinfo.Image{{Name: "pause", Digest: "sha256:11"}},
		Packages: []releaseinfo.Package{{Name: "netbase", Version: "6.5", Arch: "all", SHA256: "22"}},
	}
	other := on
	other.Arch = "arm64"
	return New(&releaseinfo.Release{
		Kubernetes: "v1.37.2", Version: "v1.37.2+a", Tag: "v1.37.2_a", Revision: 1, Registry: "example.com", Changes: treetest.Changes(),
		Components: []string{"kubelet"}, Args: map[string][]string{"kubelet": {"--v=2"}}, Addons: []releaseinfo.Addon{{Name: "empty"}},
		Platforms: []releaseinfo.Platform{on, other},
		Files:     []releaseinfo.File{{Path: "a", SHA256: "33", Target: "bin"}, {Path: "b", Link: "a", Target: "bin"}},
	}, &lock.Lock{
		Go:     &compile.Lock{Kubernetes: "v1.37.2", Commit: "44", Sums: []string{"k8s.io/kubernetes v1.37.2 h1:VVVV"}},
		Images: []imagesource.Pin{{Source: "oci:/home/somebody/base", Arch: "amd64", Digest: "sha256:66"}},
	})
}

func TestEverySourceIsNamedOnceAndNoPathOfTheBuilder(t *testing.T) {
	var got []string
	for _, r := range sample().Predicate.Definition.Dependencies {
		sum := r.Digest["sha256"] + r.Digest["dirHash"] + r.Digest["gitCommit"]
		got = append(got, strings.Join(strings.Fields(r.Name+" "+r.URI+" "+sum[:min(len(sum), 4)]), " "))
	}
	slices.Sort(got)
	if diff := cmp.Diff([]string{
		"add-on empty e3b0",
		"folder of example.com/local 0410",
		"git+https://github.com/kubernetes/kubernetes@refs/tags/v1.37.2 44",
		"image without a name for linux/amd64 66",
		"patch fix.patch cccc",
		"pkg:deb/debian/netbase@6.5?arch=all 22",
		"pkg:golang/example.com/fork@v1.0.1 0000",
		"pkg:golang/golang.org/x/net@v0.58.0 0820",
		"pkg:golang/k8s.io/kubernetes@v1.37.2 5555",
		"pkg:golang/stdlib@1.26.8",
		"program hello 0c30",
		"program tool pkg:golang/example.com/tool@v1.2.0 1041",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestFormat1OpensWholeAndItsSignatureHolds(t *testing.T) {
	stored, err := os.ReadFile("testdata/format1.json")
	if err != nil {
		t.Fatal(err)
	}
	key, err := checksums.ReadPublicKey("testdata/format1.pub")
	if err != nil {
		t.Fatal(err)
	}
	envelope, err := Open(stored)
	if err != nil || !envelope.SignedBy(key) {
		t.Fatalf("it does not open, or its signature fails: %v", err)
	}
	statement, err := envelope.Statement()
	if err != nil {
		t.Fatal(err)
	}
	formattest.ReadWhole(t, stored, envelope)
	formattest.ReadWhole(t, envelope.Payload, statement)
}
