package release_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"hyperpack/image"
	"hyperpack/internal/model/minor"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/spec"
	"hyperpack/internal/testkit/releasetest"
)

// withBigBinary makes hyperkube large enough for its deflate blocks to be shared, and returns it.
func withBigBinary(t *testing.T, p *releasetest.Project) []byte {
	random := rand.New(rand.NewPCG(1, 2))
	binary := releasetest.Program(t, minor.Default, arch)
	for size := len(binary); len(binary) < 10<<20; {
		start := random.IntN(size - 4096)
		binary = append(binary, binary[start:start+4096]...)
	}
	p.SetPrebuilt(arch, compile.Hyperkube, binary)
	return binary
}

func TestTarballsHaveUpstreamsLayout(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, "")
	binary := withBigBinary(t, p)
	dist := p.Build("default", "kind")
	checkSums(t, dist)

	server := untarGzip(t, dist, "kubernetes-server-linux-"+arch+".tar.gz")
	const bin = "kubernetes/server/bin/"
	all := "images-linux-" + arch + ".tar"
	wantEqual(t, "version", string(server["kubernetes/version"].data), "v1.37.3\n")
	wantEqual(t, "licence", string(server["kubernetes/LICENSES/LICENSE"].data), "terms\n")
	wantEqual(t, "kubelet", server[bin+"kubelet"].link, "hyperkube")
	wantEqual(t, "kube-proxy.tar", server[bin+"kube-proxy.tar"].link, all)
	wantEqual(t, "tag", string(server[bin+"kube-proxy.docker_tag"].data), "v1.37.3\n")
	if !bytes.Equal(server[bin+"hyperkube"].data, binary) || !bytes.Equal(server[bin+all].data, readFile(t, dist, all)) {
		t.Error("the server tarball's binary or images are not the release's")
	}
	node := untarGzip(t, dist, "kubernetes-node-linux-"+arch+".tar.gz")
	if _, has := node["kubernetes/node/bin/kube-apiserver"]; has || node["kubernetes/node/bin/kube-proxy"].link != "hyperkube" {
		t.Error("the node tarball has the wrong links")
	}
	if !bytes.Equal(untarGzip(t, dist, "kubernetes-client-linux-"+arch+".tar.gz")["kubernetes/client/bin/kubectl"].data, binary) {
		t.Error("the client tarball's kubectl is not the binary")
	}
	kind := untarGzip(t, dist, "kind/kubernetes-server-linux-"+arch+".tar.gz")
	for name, entry := range kind {
		wantEqual(t, "link of "+name, entry.link, "")
	}
	if !bytes.Equal(kind[bin+"kubeadm"].data, binary) || !bytes.Equal(kind[bin+"kube-proxy.tar"].data, readFile(t, dist, binDir, "kube-proxy.tar")) {
		t.Error("the kind tarball's kubeadm or kube-proxy.tar is not the release's")
	}
}

func TestBundleAndBinaryMakeTheSameImages(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, "")
	dist := p.Build("bundle")
	plain, err := zstd.NewReader(bytes.NewReader(readFile(t, dist, "hyperkube-linux-"+arch+".tar.zst")))
	must(t, err)
	defer plain.Close()
	files := untar(t, plain)
	head, binary, tail := files["usr/lib/hyperkube/images.head"].data, files["usr/bin/hyperkube"].data, files["usr/lib/hyperkube/images.tail"].data
	if bytes.Contains(head, binary) || bytes.Contains(tail, binary) {
		t.Error("the bundle holds the binary twice")
	}
	p.WriteFile("joined.tar", slices.Concat(head, binary, tail))
	images, err := image.ReadArchive(p.Path("joined.tar"))
	must(t, err)
	described := checkSums(t, dist).Platforms[0].Images
	wantEqual(t, "number of images", len(images), 7)
	for i, img := range images {
		wantEqual(t, "ID", img.Config.Digest.String(), described[i].ID)
		wantEqual(t, "tags", img.Tags, described[i].Tags)
		checkBlobs(t, img.Image)
	}
}

func TestSameBytesWhateverTheHost(t *testing.T) {
	p := releasetest.New(t, "compression: zstd")
	withBigBinary(t, p)
	want := snapshot(t, p.Build("default", "kind"))

	defer syscall.Umask(syscall.Umask(0o077))
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, host := range []struct {
		out, cache string
		cores      int
	}{{"warm", "cache", 3}, {"cold one", "cache-1", 1}, {"cold/many", "cache-16", 16}} {
		runtime.GOMAXPROCS(host.cores)
		p.Options.OutDir, p.Options.CacheDir, p.Options.Now = p.Path(host.out), p.Path(host.cache), time.Now().Add(time.Hour)
		wantEqual(t, host.out, snapshot(t, p.Build("default", "kind")), want)
	}
}

func TestEpochIsEveryTimestamp(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, "")
	p.Options.Epoch = time.Unix(1234567890, 0).In(time.FixedZone("far", 13*3600))
	dist := p.Build("image/proxy")
	wantEqual(t, "created", checkSums(t, dist).Created.Format(time.RFC3339), "2009-02-13T23:31:30Z")
	config, err := openArchive(t, dist, "kube-proxy", "registry.k8s.io/kube-proxy:v1.37.3").ConfigFile()
	must(t, err)
	wantEqual(t, "the image's time", config.Created.Unix(), int64(1234567890))
}

func TestRebuildWritesOnlyWhatIsWrong(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, "")
	dist := p.Build()
	want := snapshot(t, dist)
	written := func() (names []string) {
		summary, err := p.Try()
		must(t, err)
		for _, target := range summary.Targets {
			if target.Written {
				names = append(names, target.Name)
			}
		}
		wantEqual(t, "the folder", snapshot(t, dist), want)
		return names
	}
	p.Options.Offline = true
	wantEqual(t, "with nothing changed", written(), []string(nil))

	flipByte(t, filepath.Join(dist, binDir, "etcd.tar"))
	must(t, os.Remove(filepath.Join(dist, binDir, "kubelet")))
	must(t, os.Remove(filepath.Join(dist, "oci/index.json")))
	must(t, os.Chmod(filepath.Join(dist, "kubernetes-manifests.tar.gz"), 0o600))
	wantEqual(t, "after damage", written(), []string{"bin", "image/etcd", "oci", "config"})

	must(t, os.WriteFile(filepath.Join(dist, releaseinfo.FileName), []byte("{"), 0o644))
	wantEqual(t, "after damage to the index", written(), []string{"index"})
	must(t, os.Remove(filepath.Join(dist, releaseinfo.FileName)))
	must(t, os.Remove(filepath.Join(dist, "SHA256SUMS")))
	wantEqual(t, "after the loss of the index and sums", written(), []string{"index"})
}

// flipByte damages a file and keeps its size and time.
func flipByte(t *testing.T, path string) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	data := readFile(t, path)
	data[len(data)/2] ^= 1
	must(t, os.WriteFile(path, data, 0))
	must(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
}

func TestStaleFilesGoAndOthersStay(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, "")
	dist := p.Build()
	whole := snapshot(t, dist)
	wantEqual(t, "after --only, with everything current", snapshot(t, p.Build("image/pause")), whole)

	p.WriteFile("dist/NOTES.md", []byte("mine"))
	p.WriteFile("dist/oci/mine", []byte("mine"))
	p.WriteFile("dist/manifests/etcd.yaml", []byte("edited"))
	p.SetSpec("revision: 2")
	p.Options.Prebuilt = []string{filepath.Join(dist, "bin")}
	release := checkSums(t, p.Build("image/pause"))
	var targets []string
	for _, file := range release.Files {
		targets = append(targets, file.Target)
	}
	slices.Sort(targets)
	wantEqual(t, "targets left", slices.Compact(targets), []string{"bin", "image/pause", "tarball/client", "tarball/node"})
	var unlisted []string
	for name, state := range snapshot(t, dist) {
		if state[0] != 'd' && !slices.ContainsFunc(release.Files, func(f releaseinfo.File) bool { return f.Path == name }) {
			unlisted = append(unlisted, name)
		}
	}
	slices.Sort(unlisted)
	wantEqual(t, "files outside the index", unlisted, []string{"NOTES.md", "SHA256SUMS", "manifests/etcd.yaml", "oci/mine", "provenance.intoto.json", "release.json"})
	if _, err := os.Stat(filepath.Join(dist, "systemd")); err == nil {
		t.Error("an emptied folder was left")
	}
}

func TestForeignFilesAreNeverReplaced(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"release.json", "SHA256SUMS", "provenance.intoto.json", "manifests/etcd.yaml", binDir + "/kubelet", binDir + "/hyperkube/inside", "systemd"} {
		p := releasetest.New(t, "")
		p.WriteFile("dist/"+name, []byte("mine"))
		before := snapshot(t, p.Options.OutDir)
		_, err := p.Try("bin", "config")
		wantError(t, err, strings.TrimSuffix(name, "/inside"))
		wantEqual(t, "the folder with "+name, snapshot(t, p.Options.OutDir), before)
	}
}

func TestSubsetOfComponents(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, "components: [Proxy]")
	files := snapshot(t, p.Build())
	for name, want := range map[string]bool{
		binDir + "/kube-proxy.tar": true, binDir + "/hyperkube.tar": true, "manifests/kube-proxy.yaml": true,
		binDir + "/kubelet": false, binDir + "/etcd.tar": false, "hyperkube-linux-" + arch + ".tar.zst": false,
	} {
		wantEqual(t, "presence of "+name, files[name] != "", want)
	}
	_, err := p.Try("tarball/client")
	wantError(t, err, "tarball/client needs kubectl")
}

func TestBadInputIsNamedAndLeavesNoFolder(t *testing.T) {
	t.Parallel()
	other := map[bool]string{true: "s390x", false: "arm64"}[arch == "arm64"]
	prebuilt := "prebuilt/linux/" + arch + "/"
	for want, spoil := range map[string]func(*releasetest.Project){
		"is unstamped": func(p *releasetest.Project) {
			p.SetPrebuilt(arch, compile.Hyperkube, releasetest.Program(t, "", arch))
		},
		"pause has the wrong architecture: it is built for " + other: func(p *releasetest.Project) {
			p.SetPrebuilt(arch, compile.Pause, releasetest.Program(t, "", other))
		},
		"is not a whole Linux program": func(p *releasetest.Project) { p.SetPrebuilt(arch, compile.Hyperkube, []byte("#!/bin/sh\n")) },
		"does not have the SHA-256":    func(p *releasetest.Project) { flipByte(t, p.Path(prebuilt+compile.Hyperkube)) },
		"not the bin folder":           func(p *releasetest.Project) { p.Options.Prebuilt = append(p.Options.Prebuilt, p.Dir) },
		"there is no linux/" + other:   func(p *releasetest.Project) { p.WriteFile(spec.FileName, []byte("platforms: [linux/"+other+"]")) },
		"which does not exist":         func(p *releasetest.Project) { must(t, os.Symlink("nowhere", p.Options.OutDir)) },
		"the spec asks for v1.37.3+x":  func(p *releasetest.Project) { p.WriteFile(spec.FileName, []byte("suffix: x")) },
		"the spec asks for [kubectl]":  func(p *releasetest.Project) { p.WriteFile(spec.FileName, []byte("components: [kubectl]")) },
		"kubeconfig":                   func(p *releasetest.Project) { p.SetSpec("args: {kubelet: [--api-servers=x]}") },
		"not among the spec's":         func(p *releasetest.Project) { p.Options.Platforms = []string{"linux/" + other} },
		"ECDSA private key":            func(p *releasetest.Project) { p.Options.SignKey = p.Path("keys.gpg") },
		"InRelease":                    func(p *releasetest.Project) { p.WriteFile(spec.FileName, nil) },
		"offline":                      func(p *releasetest.Project) { p.Options.Offline = true },
		"hyperpack.lock: not valid":    func(p *releasetest.Project) { p.WriteFile("hyperpack.lock", []byte("<<<<<<< ours")) },
	} {
		p := releasetest.New(t, "")
		spoil(p)
		_, err := p.Try()
		wantError(t, err, want)
		if _, err := os.Stat(p.Options.OutDir); err == nil {
			t.Errorf("%s: the release folder was left behind", want)
		}
	}
}
