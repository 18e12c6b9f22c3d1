//go:build e2e

package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	spdxjson "github.com/spdx/tools-golang/json"
	"github.com/spdx/tools-golang/spdxlib"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/bundled"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/pack/cache"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/lock"
	"hyperpack/internal/pack/sbom"
	"hyperpack/internal/pack/spec"
)

const maxBundleWithRuntime = 90e6

func TestLongRuntimeRelease(t *testing.T) {
	release := runtimeDist(t)
	described := readRelease(t, release).Platforms[0].Runtime
	t.Run("is whole, and small", func(t *testing.T) {
		run(t, hyperpack(t), "verify", release)
		info, err := os.Stat(bundleIn(release))
		must(t, err)
		if t.Logf("the bundle has %d bytes", info.Size()); info.Size() > maxBundleWithRuntime {
			t.Error("that is too many")
		}
	})
	// The released installer puts the archive in place, and Debian's tar and zstd unpack it.
	root, unpacked := t.TempDir(), t.TempDir()
	run(t, hyperkubeIn(filepath.Join(released(t), "dist")), "node", "install", bundleIn(release), "--root", root)
	run(t, "tar", "--zstd", "-C", unpacked, "-xf", filepath.Join(root, installtree.DataDir, bundled.ArchiveName))

	t.Run("syft agrees with its SBOM", func(t *testing.T) { checkRuntimeSBOM(t, release, unpacked) })
	t.Run("its programs run on a bare host", func(t *testing.T) { checkRuntimePrograms(t, unpacked, described.Containerd) })
	t.Run("another cache gives the same programs, offline", func(t *testing.T) { checkRuntimeCompilesAgain(t, release) })
	t.Run("another cache and one core give the same archive", func(t *testing.T) {
		again := filepath.Join(t.TempDir(), "dist")
		run(t, "env", "GOMAXPROCS=1", hyperpack(t), "build", "-f", filepath.Join(release, "..", spec.FileName), "-o", again,
			"--prebuilt", filepath.Join(release, "bin"), "--cache-dir", t.TempDir(), "--only", "bin")
		if diff := cmp.Diff(described, readRelease(t, again).Platforms[0].Runtime); diff != "" {
			t.Error(diff)
		}
	})
}

func checkRuntimeSBOM(t *testing.T, release, unpacked string) {
	path := filepath.Join(release, sbom.Path(sbom.Runtime, runtime.GOARCH))
	data, err := os.ReadFile(path)
	must(t, err)
	document, err := spdxjson.Read(bytes.NewReader(data))
	must(t, err)
	must(t, spdxlib.ValidateDocument(document))
	scanned := syftFinds(t, "scan", "--from", "dir", unpacked, "--override-default-catalogers", "go-module-binary-cataloger")
	// Debian's runc names its own module with no version. The SBOM has it as a package.
	scanned.modules = slices.DeleteFunc(scanned.modules, func(m string) bool { return m == "github.com/opencontainers/runc UNKNOWN" })
	ours := syftFinds(t, "convert", path)
	if diff := cmp.Diff(scanned.modules, ours.modules); diff != "" {
		t.Errorf("syft's findings in the runtime (-) and our SBOM (+) differ:\n%s", diff)
	}
	if !slices.Contains(ours.modules, compile.ContainerdModule+" "+compile.DefaultContainerd) ||
		!slices.ContainsFunc(ours.debs, func(deb string) bool { return strings.HasPrefix(deb, "runc ") }) {
		t.Errorf("containerd or runc is not among %v and %v", ours.modules, ours.debs)
	}
	for _, entry := range slices.Concat(ours.debs, ours.modules) {
		if name, _, _ := strings.Cut(entry, " "); len(ours.licences[name]) == 0 {
			t.Errorf("%s has no licence", name)
		}
	}
	t.Logf("both have %d Go modules, and the SBOM %d Debian packages", len(scanned.modules), len(ours.debs))
}

func checkRuntimePrograms(t *testing.T, unpacked, version string) {
	n := testnode.Start(t, testnode.BareDebian12)
	const top = bundled.InstallDir
	must(t, os.CopyFS(n.Path(top), os.DirFS(unpacked)))
	inTop := func(script string) string {
		return n.Shell(`cd '` + top + `'; PATH="$PWD/bin:$PATH:$PWD/tools"; ` + script)
	}
	for _, command := range []string{"containerd --version", "ctr --version", "containerd-shim-runc-v2 -v"} {
		wantText(t, command, inTop(command), version)
	}
	wantText(t, "runc", inTop("runc --version"), "libseccomp")
	const listAll = `for file in libexec/* lib/*.so.* lib/xtables/*; do lib/ld.so --library-path lib --list "$PWD/$file" >/dev/null; done 2>&1 || true`
	if missing := inTop(listAll); missing != "" {
		t.Errorf("libraries are missing:\n%s", missing)
	}
	const rule = "-A OUTPUT -p tcp -m comment --comment carried -j DNAT --to-destination 127.0.0.1:9"
	for _, command := range []string{"iptables", "iptables-legacy"} {
		wantText(t, command, inTop(command+" -t nat "+rule+"; "+command+"-save; "+command+" -t nat -F"), rule)
	}
	wantText(t, "nft", inTop("nft add table inet carried; nft list tables"), "inet carried", "ip nat")
	wantText(t, "ipset", inTop("ipset create carried hash:ip; ipset list -n"), "carried")
}

// checkRuntimeCompilesAgain compiles containerd alone. HYPERPACK_WARM=1 spares it an empty Go cache.
func checkRuntimeCompilesAgain(t *testing.T, release string) {
	pins, err := lock.Read(filepath.Join(release, "..", lock.FileName))
	must(t, err)
	store, err := cache.Open(t.TempDir())
	must(t, err)
	defer store.Close()
	compiler := compile.Compiler{Cache: store, Sources: os.DirFS(".."), Environ: os.Environ(), Offline: true, Progress: progress.Silent{}}
	if os.Getenv("HYPERPACK_WARM") == "" {
		compiler.Environ = append(compiler.Environ, "GOCACHE="+t.TempDir())
	}
	again, err := compiler.BuildRuntime(t.Context(), "test",
		compile.RuntimeRequest{Lock: pins.Runtime.Containerd, Toolchain: pins.Go.Toolchain, Arch: runtime.GOARCH})
	must(t, err)
	for name, content := range again.Files {
		sum, err := os.ReadFile(filepath.Join(release, artefact.RuntimeDir(runtime.GOARCH), name+compile.SumSuffix))
		must(t, err)
		wantText(t, "the sum of "+name, string(sum), content.SHA256)
	}
}
