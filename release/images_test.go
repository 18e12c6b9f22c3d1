package release_test

import (
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/opencontainers/go-digest"

	"hyperpack/image"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/testkit/debiantest"
	"hyperpack/internal/testkit/releasetest"
	"hyperpack/release"
)

// openArchive reads NAME.tar as a docker archive, and has the library validate it.
func openArchive(t *testing.T, dist, imageName, reference string) v1.Image {
	t.Helper()
	tag, err := name.NewTag(reference)
	must(t, err)
	img, err := tarball.ImageFromPath(filepath.Join(dist, binDir, imageName+".tar"), &tag)
	must(t, err)
	must(t, validate.Image(img))
	return img
}

func filesOfImage(t *testing.T, img v1.Image) map[string]tarEntry {
	t.Helper()
	flat := mutate.Extract(img)
	defer flat.Close()
	return untar(t, flat)
}

func checkBlobs(t *testing.T, img image.Image) {
	t.Helper()
	for _, blob := range img.Blobs() {
		r, err := blob.Open()
		must(t, err)
		got, err := digest.FromReader(r)
		must(t, err)
		must(t, r.Close())
		wantEqual(t, "digest of a blob", got, blob.Digest)
	}
}

func TestImagesHaveTheirNamesAndLinks(t *testing.T) {
	t.Parallel()
	dist := releasetest.New(t, "suffix: acme.1\nrevision: 2\nregistry: example.test:5000/k8s").Build("images")
	const repo, tag = "example.test:5000/k8s/", "v1.37.3_acme.1-r2"
	wantEqual(t, "tag file", string(readFile(t, dist, binDir, "kube-proxy.docker_tag")), tag+"\n")
	tags := map[string][]string{}
	for _, described := range checkSums(t, dist).Platforms[0].Images {
		tags[described.Name] = described.Tags
		id, err := openArchive(t, dist, described.Name, described.Tags[len(described.Tags)-1]).ConfigName()
		must(t, err)
		wantEqual(t, "ID of "+described.Name, id.String(), described.ID)
	}
	for imageName, kubeadms := range map[string]string{"kube-proxy": "v1.37.3_acme.1", "etcd": "3.7.0-0", "pause": "3.10.2"} {
		wantEqual(t, imageName, tags[imageName], []string{repo + imageName + ":" + tag, repo + imageName + "-" + arch + ":" + tag, repo + imageName + ":" + kubeadms})
	}

	files := filesOfImage(t, openArchive(t, dist, "kube-proxy", repo+"kube-proxy:"+tag))
	for link, want := range map[string]string{
		"hyperkube": "usr/local/bin/hyperkube", "kube-proxy": "usr/local/bin/hyperkube", "kubelet": "usr/local/bin/hyperkube",
		"usr/local/bin/kube-proxy": "hyperkube",
	} {
		wantEqual(t, link, files[link].link, want)
	}
	for file, suffix := range map[string]string{"go-runner": "go-runner", "usr/sbin/iptables-wrapper": "iptables-wrapper"} {
		if !strings.HasSuffix(string(files[file].data), suffix) {
			t.Errorf("/%s is not the compiled %s", file, suffix)
		}
	}
	wantEqual(t, "files in pause", len(filesOfImage(t, openArchive(t, dist, "pause", repo+"pause:"+tag))), 1)
}

func TestPlatformsMergeUnderOneIndex(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, "platforms: [linux/arm64, linux/amd64]")
	want := snapshot(t, p.Build())

	merged := p.Options
	merged.OutDir, merged.Prebuilt = p.Path("merged"), nil
	for _, runner := range []string{"arm64", "amd64"} {
		p.Options.OutDir, p.Options.Platforms = p.Path(runner), []string{"linux/" + runner}
		merged.Prebuilt = append(merged.Prebuilt, filepath.Join(p.Build("bin"), "bin"))
	}
	p.Options = merged
	wantEqual(t, "the merged release", snapshot(t, p.Build()), want)

	top, err := layout.ImageIndexFromPath(p.Path("merged/oci"))
	must(t, err)
	must(t, validate.Index(top))
	names, err := top.IndexManifest()
	must(t, err)
	wantEqual(t, "number of names", len(names.Manifests), 7)
	for _, named := range names.Manifests {
		child, err := top.ImageIndex(named.Digest)
		must(t, err)
		manifest, err := child.IndexManifest()
		must(t, err)
		var platforms []string
		for _, d := range manifest.Manifests {
			platforms = append(platforms, d.Platform.String())
		}
		wantEqual(t, "platforms", platforms, []string{"linux/amd64", "linux/arm64"})
	}
}

func TestZstdChangesOnlyTheLayout(t *testing.T) {
	t.Parallel()
	dist := releasetest.New(t, "compression: ZSTD").Build("oci", "image/etcd")
	images, err := image.ReadLayout(filepath.Join(dist, "oci"))
	must(t, err)
	for i, described := range checkSums(t, dist).Platforms[0].Images {
		wantEqual(t, "ID", images[i].Config.Digest.String(), described.ID)
		checkBlobs(t, images[i].Image)
		for _, layer := range images[i].Layers {
			wantEqual(t, "media type", layer.MediaType, "application/vnd.oci.image.layer.v1.tar+zstd")
		}
	}
	openArchive(t, dist, "etcd", "registry.k8s.io/etcd:v1.37.3")
}

func randomImage(t *testing.T, arch string) v1.Image {
	t.Helper()
	img, err := random.Image(256, 2)
	must(t, err)
	config, err := img.ConfigFile()
	must(t, err)
	config.OS, config.Architecture, config.Config.Env = "linux", arch, []string{"PATH=/opt/bin:/usr/local/bin"}
	img, err = mutate.ConfigFile(img, config)
	must(t, err)
	return img
}

func digestOf(t *testing.T, img v1.Image) string {
	t.Helper()
	hash, err := img.Digest()
	must(t, err)
	return hash.String()
}

// publish puts one image in a registry, a layout and a docker archive, and returns the three sources.
func publish(t *testing.T, p *releasetest.Project, host string, img v1.Image) []string {
	t.Helper()
	tag, err := name.NewTag(host + "/app:v1")
	must(t, err)
	must(t, remote.Write(tag, img))
	dir, err := layout.Write(p.Path("layout"), empty.Index)
	must(t, err)
	must(t, dir.AppendImage(img))
	must(t, tarball.WriteToFile(p.Path("app.tar"), name.MustParseReference("alpine:3"), img))
	return []string{tag.String(), "oci:layout", "docker-archive:app.tar"}
}

func startRegistry(t *testing.T) string {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestOtherBases(t *testing.T) {
	t.Parallel()
	p, under := releasetest.New(t, ""), randomImage(t, arch)
	for _, source := range append(publish(t, p, startRegistry(t), under), "scratch") {
		p.SetSpec("images: {scheduler: {base: '" + source + "'}}")
		img := openArchive(t, p.Build("image/kube-scheduler"), "kube-scheduler", "registry.k8s.io/kube-scheduler:v1.37.3")
		config, err := img.ConfigFile()
		must(t, err)
		if source == "scratch" {
			wantEqual(t, "layers on scratch", len(config.RootFS.DiffIDs), 1)
			continue
		}
		underConfig, err := under.ConfigFile()
		must(t, err)
		wantEqual(t, "lower layers from "+source, config.RootFS.DiffIDs[:2], underConfig.RootFS.DiffIDs)
		wantEqual(t, "environment from "+source, config.Config.Env, underConfig.Config.Env)
	}
	publish(t, p, startRegistry(t), randomImage(t, "riscv64"))
	p.SetSpec("images: {scheduler: {base: 'oci:layout'}}")
	_, err := p.Try("image/scheduler")
	wantError(t, err, "no image for linux/"+arch, "riscv64")
}

func TestExtraImagesArePinnedAndKeepTheirDigests(t *testing.T) {
	t.Parallel()
	p, first, host := releasetest.New(t, ""), randomImage(t, arch), startRegistry(t)
	sources := publish(t, p, host, first)
	p.SetSpec("extraImages: ['" + sources[0] + "', {from: 'oci:layout', name: 'example.test/cni:v2'}, 'docker-archive:app.tar']")
	digests := func() map[string]string {
		images, err := image.ReadArchive(filepath.Join(p.Build("images", "bundle"), "images-linux-"+arch+".tar"))
		must(t, err)
		found := map[string]string{}
		for _, img := range images[7:] {
			checkBlobs(t, img.Image)
			for _, tag := range img.Tags {
				found[tag] = img.Manifest.Digest.String()
			}
		}
		return found
	}
	all := func(img v1.Image) map[string]string {
		d := digestOf(t, img)
		return map[string]string{sources[0]: d, "example.test/cni:v2": d, "docker.io/library/alpine:3": d}
	}
	wantEqual(t, "at first", digests(), all(first))

	second := randomImage(t, arch)
	publish(t, p, host, second)
	_, err := p.Try("images")
	wantError(t, err, "no longer the image that the lock pins", "lock --update")

	must(t, os.RemoveAll(p.Path("layout")))
	must(t, os.Remove(p.Path("app.tar")))
	p.Options.Offline = true
	wantEqual(t, "offline, with the tag moved and the files gone", digests(), all(first))

	publish(t, p, host, first)
	p.SetSpec("extraImages: ['oci:layout']")
	_, err = p.Try("images")
	wantError(t, err, "has no name")
}

func TestLockUpdateTakesSecurityUpdates(t *testing.T) {
	p := releasetest.New(t, "")
	before := checkSums(t, p.Build("image/proxy"))
	// With no go command, as on a machine that only repacks.
	t.Setenv("PATH", "")
	lock := func(update bool) []release.Change {
		changes, err := release.Lock(t.Context(), p.Options.Inputs, update)
		must(t, err)
		return changes
	}
	wantEqual(t, "changes with nothing new", lock(true), []release.Change{})
	fixed := debiantest.BasePackages()[0]
	const old = "1.0-1"
	fixed.Version, fixed.Pocket = old+"+deb13u1", debiantest.Security
	p.Mirror.Publish(fixed)
	wantEqual(t, "changes without --update", lock(false), []release.Change{})
	wantEqual(t, "changes", lock(true), []release.Change{{Kind: "debian", Name: fixed.Name + ":" + arch, Old: old, New: fixed.Version}})

	p.SetSpec("revision: 2")
	after := checkSums(t, p.Build("image/proxy"))
	wantEqual(t, "the binary", after.Platforms[0].BinarySHA256, before.Platforms[0].BinarySHA256)
	if !slices.ContainsFunc(after.Platforms[0].Packages, func(p releaseinfo.Package) bool { return p.Version == fixed.Version }) {
		t.Errorf("the release lacks %s %s", fixed.Name, fixed.Version)
	}
}
