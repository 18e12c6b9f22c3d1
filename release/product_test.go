package release_test

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/signedfile"
	"hyperpack/internal/testkit/releasetest"
	"hyperpack/internal/tools/verify"
	"hyperpack/release"
)

func shop(version string) string { return "product: {name: acme-shop, version: " + version + "}\n" }

func shopFile(version string) string { return "acme-shop-" + version + "-linux-" + arch + ".run" }

func TestSigningChangesOnlyTheProductsFile(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, shop("2.1.0"))
	dist := p.Build("installer")
	unsigned := snapshot(t, dist)
	wantEqual(t, "the unsigned file", unsigned[shopFile("2.1.0")], unsigned[artefact.Installer(arch)])

	p.WriteFile("away.run", readFile(t, dist, shopFile("2.1.0")))
	public := p.Sign()
	signed := snapshot(t, p.Build("installer"))
	changed := slices.DeleteFunc(slices.Sorted(maps.Keys(signed)), func(name string) bool { return signed[name] == unsigned[name] })
	wantEqual(t, "what the key changes", changed, []string{checksums.SignatureName, shopFile("2.1.0"), artefact.Provenance})
	wantProblems := func(want string) {
		t.Helper()
		report, err := verify.Release(t.Context(), verify.Options{Dir: dist, ScratchDir: t.TempDir(), Progress: progress.Silent{}, Key: public})
		must(t, err)
		if got := fmt.Sprint(report.Problems, report.Notes); !strings.Contains(got, want) {
			t.Errorf("verify says %s, want %s", got, want)
		}
	}
	wantProblems("[] []")

	key, err := checksums.ReadPrivateKey(p.Options.SignKey)
	must(t, err)
	file := readFile(t, dist, shopFile("2.1.0"))
	for range 2 {
		must(t, release.SignFile(p.Path("away.run"), key))
		if !bytes.Equal(readFile(t, p.Path("away.run")), file) {
			t.Error("signing away from the build gives another file")
		}
	}
	wantError(t, release.SignFile(p.Path("keys.gpg"), key), "not a self-installing file")
	body := len(file) - signedfile.TrailerSize
	flipped := bytes.Clone(file[:body])
	flipped[body-2000]++
	for _, broken := range [][]byte{flipped, file[:body/2], file[:body-2000], file[:body-1], file[:body+2], file[:body+6], file[:len(file)-1]} {
		p.WriteFile("broken.run", broken)
		wantError(t, release.SignFile(p.Path("broken.run"), key), "cut short")
	}

	// A build with no key keeps a signature that still holds.
	p.Options.SignKey = ""
	wantEqual(t, "the file", snapshot(t, p.Build("installer"))[shopFile("2.1.0")], signed[shopFile("2.1.0")])

	p.WriteFile("dist/"+shopFile("2.1.0"), file[:len(file)-signedfile.TrailerSize])
	wantProblems("no signature inside")
	file[len(file)/2]++
	p.WriteFile("dist/"+shopFile("2.1.0"), file)
	wantProblems("should be the same as")
	wantError(t, release.SignFile(filepath.Join(dist, shopFile("2.1.0")), key), "after it was signed")
}

func TestAProductChangesNoBinaryAndNoImageOfKubernetes(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, "")
	dist := p.Build("bundle", "deb")
	before := checkSums(t, dist)
	for _, key := range []string{"product", "nodeFiles", "kubeEnv", "trust", "sharedLayers"} {
		if bytes.Contains(readFile(t, dist, "release.json"), []byte(`"`+key+`"`)) {
			t.Errorf("a spec without it gives the key %s", key)
		}
	}
	p.WriteFile("audit.yaml", []byte("kind: Policy\r\n"))
	p.SetSpec(shop("2.1.0") + "files: {/etc/kubernetes/audit.yaml: audit.yaml}\nkubeEnv: {kube_mode: units}")
	after := checkSums(t, p.Build("installer", "deb"))
	wantEqual(t, "the platform", after.Platforms, before.Platforms)
	wantEqual(t, "the rest", fmt.Sprintf("%q %v", after.NodeFiles, after.KubeEnv), `[{"/etc/kubernetes/audit.yaml" "kind: Policy\r\n"}] map[KUBE_MODE:units]`)
	wantEqual(t, "the package", path.Base(artefact.Deb(after, "amd64")), "hyperkube_1.37.3-1+2.1.0_amd64.deb")

	p.SetSpec(shop("2.2.0"))
	summary, err := p.Try("installer")
	must(t, err)
	if !slices.Contains(summary.Removed, shopFile("2.1.0")) || snapshot(t, dist)[shopFile("2.2.0")] == "" {
		t.Errorf("removed %v, and left %v", summary.Removed, snapshot(t, dist))
	}
}

func TestAProductsInputsAreChecked(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, "")
	p.WriteFile("big", make([]byte, 1<<20+1))
	for spec, want := range map[string]string{
		"files: {/etc/kubernetes/a: missing}":                                   "no such file",
		"files: {/etc/kubernetes/a: big}":                                       "larger than 1 MiB",
		"files: {/etc/kubernetes/a: keys.gpg, /etc/kubernetes/a/b: keys.gpg}":   "cannot both be files",
		"trust: [keys.gpg]":                                                     "not an ECDSA public key",
		"kubeEnv: {KUBE_MODE: fast}":                                            "kubeEnv: KUBE_MODE",
		"kubeEnv: {CLUSTER_IP_RANGE: 10.0.0.0/8, PORTAL_NET: \"10.96.0.0/16\"}": "overlaps",
	} {
		p.SetSpec(spec)
		_, err := p.Try("config")
		wantError(t, err, want)
	}
}

func TestALayerThatImagesShareTravelsOnce(t *testing.T) {
	t.Parallel()
	const size = 2 << 20
	p := releasetest.New(t, shop("1")+`extraImages: [{from: "oci:a", name: "example.test/a:1"}, {from: "oci:b", name: "example.test/b:1"}]`)
	base, err := random.Layer(size, types.OCILayer)
	must(t, err)
	for _, dir := range []string{"a", "b"} {
		top, err := random.Layer(100, types.OCILayer)
		must(t, err)
		img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"}})
		must(t, err)
		img, err = mutate.AppendLayers(img, base, top)
		must(t, err)
		written, err := layout.Write(p.Path(dir), empty.Index)
		must(t, err)
		must(t, written.AppendImage(img))
	}
	dist := p.Build("bundle")
	plain, err := zstd.NewReader(bytes.NewReader(readFile(t, dist, artefact.Bundle(arch))))
	must(t, err)
	defer plain.Close()
	files := untar(t, plain)
	first, second := files[installtree.DataDir+"/extra-image-1.tar"].data, files[installtree.DataDir+"/extra-image-2.tar"].data
	if len(first) < size || len(second) > size/10 {
		t.Errorf("the archives have %d and %d bytes", len(first), len(second))
	}

	described := checkSums(t, dist).Platforms[0].ExtraImages[1]
	wantEqual(t, "its names by digest", described.ByDigest, []string{"example.test/b@" + described.Digest})
	parts, err := installtree.SharedEntries(described.SharedLayers, []io.ReaderAt{bytes.NewReader(first)})
	must(t, err)
	whole, err := io.ReadAll(io.MultiReader(append(parts, bytes.NewReader(second))...))
	must(t, err)
	p.WriteFile("node/"+binDir+"/b.tar", whole)
	openArchive(t, p.Path("node"), "b", "example.test/b:1")

	report, err := verify.Release(t.Context(), verify.Options{Dir: dist, ScratchDir: t.TempDir(), Progress: progress.Silent{}})
	if err != nil || len(report.Problems) > 0 {
		t.Errorf("verify: %v, %v", report, err)
	}
}
