package release_test

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/bundled"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/model/selfinstall"
	"hyperpack/internal/pack/baseimage"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/debian"
	"hyperpack/internal/pack/lock"
	"hyperpack/internal/pack/provenance"
	"hyperpack/internal/pack/sbom"
	"hyperpack/internal/testkit/debiantest"
	"hyperpack/internal/testkit/releasetest"
	"hyperpack/internal/tools/diff"
	"hyperpack/release"
)

const (
	kubeletOnly = "components: [kubelet]\n"
	archivePath = installtree.DataDir + "/" + bundled.ArchiveName
)

func untarBundle(t *testing.T, dir string) map[string]tarEntry {
	t.Helper()
	plain, err := zstd.NewReader(bytes.NewReader(readFile(t, dir, artefact.Bundle(arch))))
	must(t, err)
	defer plain.Close()
	return untar(t, plain)
}

func TestBundledRuntime(t *testing.T) {
	p := releasetest.New(t, kubeletOnly+"runtime: true")
	dir := p.Build("default", "rootfs")
	on := checkSums(t, dir).Platforms[0]
	archive := untarBundle(t, dir)[archivePath].data

	t.Run("the bundle and the overlay hold what a node needs, with a C library", func(t *testing.T) {
		var files []string
		must(t, bundled.Walk(t.Context(), bytes.NewReader(archive), on.Runtime, func(header *tar.Header, _ io.Reader) error {
			if !strings.HasPrefix(header.Name, bundled.ToolsDir) {
				files = append(files, header.Name)
			}
			return nil
		}))
		slices.Sort(files)
		wantEqual(t, "the files", files, strings.Fields(`LICENSES/common-licenses/GPL-2
			LICENSES/debian/base-files/copyright LICENSES/debian/ipset/copyright LICENSES/debian/iptables/copyright
			LICENSES/debian/libc6/copyright LICENSES/debian/libmnl0/copyright LICENSES/debian/libxtables12/copyright LICENSES/debian/nftables/copyright
			LICENSES/debian/runc/copyright LICENSES/licenses.tar.gz
			bin/containerd bin/containerd-shim-runc-v2 bin/ctr bin/runc
			lib/ld.so lib/libc.so.6 lib/libmnl.so.0 lib/libxtables.so.12 lib/xtables/libxt_DNAT.so lib/xtables/libxt_NAT.so
			libexec/ipset libexec/nft libexec/xtables-legacy-multi libexec/xtables-nft-multi`))
		if !bytes.Equal(untarGzip(t, dir, artefact.Rootfs(nil, arch))[archivePath].data, archive) {
			t.Error("the overlay has another archive than the bundle")
		}
	})
	t.Run("the SBOM and the provenance list it", func(t *testing.T) {
		claims, err := sbom.Read(readFile(t, dir, sbom.Path(sbom.Runtime, arch)))
		must(t, err)
		wantEqual(t, "the packages", slices.Sorted(maps.Keys(claims.Debian)),
			strings.Fields("base-files ipset iptables libc6 libmnl0 libxtables12 nftables runc"))
		if !bytes.Contains(readFile(t, dir, sbom.Path(sbom.Runtime, arch)), []byte("distro=debian-14")) || claims.Debian["runc"] != "1.3.6-1" {
			t.Errorf("runc is %s, or is not filed under its own suite", claims.Debian["runc"])
		}
		envelope, err := provenance.Open(readFile(t, dir, artefact.Provenance))
		must(t, err)
		statement, err := envelope.Statement()
		must(t, err)
		stated, err := json.Marshal(statement.Predicate.Definition)
		must(t, err)
		for _, want := range []string{"pkg:deb/debian/runc@1.3.6-1", "containerd/v2@" + compile.DefaultContainerd, `"runtime":"v2.3.`} {
			if !bytes.Contains(stated, []byte(want)) {
				t.Errorf("the provenance lacks %s", want)
			}
		}
	})
	t.Run("the self-installing file is the stub and then the bundle", func(t *testing.T) {
		name := filepath.Join(dir, artefact.Installer(arch))
		whole := readFile(t, name)
		file, err := selfinstall.Open(bytes.NewReader(whole))
		must(t, err)
		bundle, err := io.ReadAll(file.Bundle)
		must(t, err)
		if !bytes.HasPrefix(whole, readFile(t, dir, binDir, compile.InstallerStub)) || !bytes.Equal(bundle, readFile(t, dir, artefact.Bundle(arch))) {
			t.Error("it is not")
		}
		if info, err := os.Stat(name); err != nil || info.Mode()&0o100 == 0 {
			t.Errorf("it cannot be run: %v, %v", info, err)
		}
	})
	t.Run("its own bin folder gives the same bytes offline", func(t *testing.T) {
		options := p.Options
		options.Prebuilt, options.OutDir, options.Offline = []string{filepath.Join(dir, "bin")}, p.Path("again"), true
		options.Only = []string{"default", "rootfs"}
		_, err := release.Build(t.Context(), options)
		must(t, err)
		wantEqual(t, "the release", snapshot(t, options.OutDir), snapshot(t, dir))
	})
	t.Run("a new runc comes only with an update, and changes no image", func(t *testing.T) {
		packages := debiantest.RuntimePackages(string(releasetest.Program(t, "", arch)) + "fixed")
		runc := packages[slices.IndexFunc(packages, func(p debiantest.Package) bool { return p.Name == "runc" })]
		runc.Version, runc.Pocket = "1.3.7-1", debiantest.Testing
		runc.Fields = "Depends: libc6, libseccomp2\n"
		p.Mirror.Publish(runc)
		// With no go command, only the packages are resolved.
		t.Setenv("PATH", "")
		changes, err := release.Lock(t.Context(), p.Options.Inputs, false)
		must(t, err)
		wantEqual(t, "the changes without --update", changes, []release.Change{})
		changes, err = release.Lock(t.Context(), p.Options.Inputs, true)
		must(t, err)
		wantEqual(t, "the changes", changes, []release.Change{{Kind: "runtime", Name: "runc:" + arch, Old: "1.3.6-1", New: "1.3.7-1"}})
		p.Options.OutDir = p.Path("updated")
		report, err := diff.Compare(dir, p.Build("bundle"))
		must(t, err)
		if len(report.Images) > 0 || len(report.Runtime) != 2 || report.Runtime[0].Name != "archive" {
			t.Fatalf("the images differ by %v, and the runtime by %v", report.Images, report.Runtime)
		}
		wantEqual(t, "the diff", report.Runtime[1], diff.Change{Name: "runc", In: []string{arch}, Old: "1.3.6-1", New: "1.3.7-1"})
	})
	t.Run("without the key nothing of it is left", func(t *testing.T) {
		p.SetSpec(kubeletOnly)
		p.Options.OutDir = dir
		plain := checkSums(t, p.Build()).Platforms[0]
		wantEqual(t, "the images", plain.Images, on.Images)
		for name := range snapshot(t, dir) {
			if strings.Contains(name, "runtime") || name == artefact.Installer(arch) {
				t.Errorf("there is still %s", name)
			}
		}
		_, inBundle := untarBundle(t, dir)[archivePath]
		if inBundle || bytes.Contains(slices.Concat(readFile(t, dir, releaseinfo.FileName), readFile(t, p.Path(lock.FileName))), []byte(`"runtime"`)) {
			t.Error("the bundle, the index or the lock still has it")
		}
	})
}

func TestAnUnsupportedRuncIsNeverKept(t *testing.T) {
	p := releasetest.New(t, kubeletOnly+"runtime: true")
	t.Setenv("PATH", "")
	_, err := release.Lock(t.Context(), p.Options.Inputs, false)
	must(t, err)
	pins, err := lock.Read(p.Path(lock.FileName))
	must(t, err)
	// As locks were written when runc came from the tools' suite.
	client := debian.Client{CacheDir: t.TempDir(), Mirror: p.Mirror.URL, Now: p.Options.Now}
	request := baseimage.Request("", nil, p.Mirror.Keyring, []string{arch})
	request.Packages = append(pins.Runtime.Debian.Requested, "runc")
	pins.Runtime.Runc = nil
	pins.Runtime.Debian, err = client.Resolve(t.Context(), request)
	must(t, err)
	must(t, pins.Write(p.Path(lock.FileName)))

	offline := p.Options.Inputs
	offline.Offline = true
	_, err = release.Lock(t.Context(), offline, false)
	wantError(t, err, "runc comes from Debian forky", "with a network")

	p.Mirror.Publish(debiantest.Package{Name: "nftables", Version: "2.0-1"}, debiantest.Package{Name: "runc", Version: "1.2.9-1", Pocket: debiantest.Testing})
	_, err = release.Lock(t.Context(), p.Options.Inputs, false)
	wantError(t, err, "runc 1.2.9-1 gets no security fixes")

	p.Mirror.Publish(debiantest.Package{Name: "runc", Version: "1.10.0-1", Pocket: debiantest.Testing, Fields: "Depends: libc6\n"})
	changes, err := release.Lock(t.Context(), p.Options.Inputs, false)
	must(t, err)
	wantEqual(t, "the changes", changes, []release.Change{
		{Kind: "runtime", Name: "libc6:" + arch, Old: "1.0-1", New: "2.43-1"},
		{Kind: "runtime", Name: "runc:" + arch, Old: "1.1.15-1", New: "1.10.0-1"},
	})
}

func TestRuntimeRefusals(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, kubeletOnly+"runtime: true")
	p.WriteFile("hyperpack.yaml", []byte(kubeletOnly+"runtime: v2.3.99\nbase: {keyring: keys.gpg}\n"))
	_, err := p.Try("bundle")
	wantError(t, err, "holds containerd "+compile.DefaultContainerd, "asks for v2.3.99")

	p.SetSpec(kubeletOnly + "runtime: true")
	p.WriteFile("prebuilt/runtime/linux/"+arch+"/ctr", releasetest.Program(t, "", arch))
	_, err = p.Try("bundle")
	wantError(t, err, "ctr does not have the SHA-256")

	must(t, os.RemoveAll(p.Path("prebuilt/runtime")))
	_, err = p.Try("bundle")
	wantError(t, err, "built without the runtime", "compile without --prebuilt")

	p.SetSpec(kubeletOnly)
	must(t, os.Remove(p.Path("prebuilt/linux/"+arch+"/"+compile.InstallerStub)))
	p.Build("bundle")
	_, err = p.Try("installer")
	wantError(t, err, "needs installer-stub", "compile without --prebuilt")
}
