//go:build e2e

package e2e

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/testkit/vulntest"
)

// patchingBlocks returns the blocks of one language in the manual's walk-through, joined.
func patchingBlocks(t testing.TB, language string) (text string) {
	page, err := os.ReadFile("../docs/vendor/patching.md")
	must(t, err)
	for _, match := range regexp.MustCompile("(?ms)^```"+language+" patching\n(.*?)^```").FindAllSubmatch(page, -1) {
		text += string(match[1])
	}
	return text
}

// backport is a change to one line of a file of the Kubernetes repository.
type backport struct{ folder, module, file, old, new string }

// The packages have few dependants, and the comment is new to Go's build cache in each run.
var (
	burstFix = backport{
		module: "k8s.io/kubernetes", file: "pkg/proxy/apis/config/v1alpha1/defaults.go",
		old: "ClientConnection.Burst = 10", new: "ClientConnection.Burst = 77 // " + rand.Text(),
	}
	nameFix = backport{
		folder: "staging/src/k8s.io/component-base", module: "k8s.io/component-base", file: "version/verflag/verflag.go",
		old: `programName = "Kubernetes"`, new: `programName = "Acme Kubernetes" // ` + rand.Text(),
	}
)

// cloneWithBackports makes dir/kubernetes: the real files at the release's tag, and a commit for each fix.
func cloneWithBackports(t testing.TB, dir string, fixes ...backport) {
	git := func(args ...string) {
		run(t, "git", append([]string{"-C", dir + "/kubernetes", "-c", "user.name=Acme", "-c", "user.email=dev@acme.test"}, args...)...)
	}
	write := func(fix backport, line string) {
		module := strings.TrimSpace(run(t, "go", "list", "-C", mainModule, "-m", "-f", "{{.Dir}}", fix.module))
		source, err := os.ReadFile(filepath.Join(module, fix.file))
		must(t, err)
		path := filepath.Join(dir, "kubernetes", fix.folder, fix.file)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(strings.Replace(string(source), fix.old, line, 1)), 0o644))
	}
	for _, fix := range fixes {
		write(fix, fix.old)
	}
	git("init")
	git("add", ".")
	git("commit", "--message=Upstream")
	git("tag", readRelease(t, dist(t)).Kubernetes)
	for _, fix := range fixes {
		write(fix, fix.new)
		git("commit", "--all", "--message=Fix "+filepath.Base(fix.file))
	}
}

// watchedGo returns a folder with a go command that also writes what `go build -v` compiles to go.log there.
func watchedGo(t *testing.T) string {
	goCommand, err := exec.LookPath("go")
	must(t, err)
	dir := t.TempDir()
	script := "#!/bin/bash\n[ $1 = build ] || exec " + goCommand + ` "$@"` + "\nset -o pipefail\n" +
		goCommand + ` "$@" 2>&1 | tee -a "$0.log" >&2` + "\n"
	must(t, os.WriteFile(dir+"/go", []byte(script), 0o755))
	return dir
}

func TestTheManualTakesAPatchToASignedRelease(t *testing.T) {
	t.Parallel()
	dir, watched := t.TempDir(), watchedGo(t)
	cloneWithBackports(t, dir, burstFix, nameFix)
	const module = "github.com/moby/sys/mountinfo"
	vulntest.Write(t, dir+"/vulndb", vulntest.Advisory("GO-2026-11111", module, "0.7.3", module, "GetMounts"),
		vulntest.Advisory("GO-2026-12345", burstFix.module, "1.99.0", burstFix.module+"/"+filepath.Dir(burstFix.file)))
	// These link in a fraction of the time, and a delta needs the kubelet. The last release also fills Go's cache for just them.
	const components = "components: [proxy, kubelet]\n"
	must(t, os.WriteFile(dir+"/hyperpack.yaml", []byte("suffix: acme.1\n"+components), 0o644))
	run(t, "cp", "../hyperpack.lock", dir)
	run(t, "env", "--chdir", dir, hyperpack(t), "build", "-o", "last-dist")
	must(t, os.WriteFile(dir+"/hyperpack.yaml", []byte(patchingBlocks(t, "yaml")+components), 0o644))
	const keys = "openssl ecparam -name prime256v1 -genkey -noout -out key.pem\nopenssl ec -in key.pem -pubout -out key.pub\n"
	output := run(t, "env", "--chdir", dir, "PATH="+watched+":"+filepath.Dir(hyperpack(t))+":"+os.Getenv("PATH"),
		"sh", "-ec", "exec 2>&1\n"+keys+patchingBlocks(t, "sh"))
	t.Log(output)
	release, hyperkube := readRelease(t, dir+"/dist"), hyperkubeIn(dir+"/dist")

	t.Run("the patches change what the binary does", func(t *testing.T) {
		wantText(t, "the version", run(t, hyperkube, "proxy", "--version"), "Acme Kubernetes "+release.Kubernetes+"+acme.2\n")
		wantText(t, "the stamp", run(t, hyperkube, "proxy", "--version=raw"), `GitTreeState:"dirty"`)
		if help := run(t, hyperkube, "proxy", "--help"); !regexp.MustCompile(`--kube-api-burst .*\(default 77\)`).MatchString(help) {
			t.Errorf("the default has not changed:\n%s", help)
		}
	})
	t.Run("the audit proves both closed, and the delta is made", func(t *testing.T) {
		wantText(t, "the output", output, "Of 2 advisories for the linked versions, 2 may affect", "2 closed, 0 opened",
			"Of 1 advisory for the linked versions, 0 may affect", "acme.2.delta takes linux/")
		wantText(t, "the spec", run(t, "cat", dir+"/hyperpack.yaml"), patchingBlocks(t, "yaml"), module+": v0.7.3 # GO-2026-11111")
		wantText(t, "the document", run(t, "cat", dir+"/vex.json"), `"status": "fixed"`, "CVE-2026-12345")
		run(t, "openssl", "dgst", "-sha256", "-verify", dir+"/key.pub", "-signature", dir+"/vex.json.sig", dir+"/vex.json")
	})
	t.Run("every change is on record", func(t *testing.T) {
		wantText(t, "the output", output, "Module "+module+": v0.7.2 -> v0.7.3")
		wantText(t, "the build info", run(t, "go", "version", "-m", hyperkube), "k8s.io/kubernetes\t"+release.Kubernetes, module+"\tv0.7.3")
		if len(release.Patches) != 2 || len(release.Modules) != 1 {
			t.Fatalf("release.json has %+v", release.Changes)
		}
		for i, fix := range []backport{burstFix, nameFix} {
			p := release.Patches[i]
			wantText(t, "sha256sum's output", run(t, "sha256sum", filepath.Join(dir, "patches", p.Name)), p.SHA256+" ")
			if !slices.Equal(p.Files, []string{filepath.Join(fix.folder, fix.file)}) {
				t.Errorf("release.json has %+v", p)
			}
		}
	})
	t.Run("only dependants are compiled", func(t *testing.T) {
		patched := []string{burstFix.module + "/" + filepath.Dir(burstFix.file), nameFix.module + "/" + filepath.Dir(nameFix.file)}
		wantOnlyDependants(t, strings.Fields(run(t, "cat", watched+"/go.log")), patched, module)
	})
	t.Run("another folder and cache give the same bytes, offline", func(t *testing.T) {
		other := t.TempDir()
		run(t, "sh", "-ec", `cd "$0"; cp -R hyperpack.yaml hyperpack.lock patches "$1"; sed -i 's/$/\r/' "$1"/patches/*
mkdir "$1/cache"; cp -R "${XDG_CACHE_HOME:-$HOME/.cache}/hyperpack/debian" "$1/cache"`, dir, other)
		run(t, "env", "--chdir", other, hyperpack(t), "build", "--offline", "--cache-dir=cache", "--sign-key", dir+"/key.pem")
		run(t, "cmp", dir+"/hyperpack.lock", other+"/hyperpack.lock")
		run(t, "diff", dir+"/dist/SHA256SUMS", other+"/dist/SHA256SUMS")
	})
	t.Run("an edited patch is neither built unpinned nor taken for the old", func(t *testing.T) {
		build := []string{"build", "-f", dir + "/hyperpack.yaml", "-o", t.TempDir(), "--only=bin"}
		prebuilt := append(slices.Clone(build), "--prebuilt", dir+"/dist/bin")
		run(t, hyperpack(t), prebuilt...)
		run(t, "sed", "-i", "s/= 77/= 78/", filepath.Join(dir, "patches", release.Patches[0].Name))
		_, stderr := hyperpackFails(t, build...)
		wantText(t, "the refusal", stderr, release.Patches[0].Name, "run `hyperpack lock`")
		_, stderr = hyperpackFails(t, prebuilt...)
		wantText(t, "the refusal", stderr, release.Patches[0].Name, "compile without --prebuilt")
	})
}

// wantOnlyDependants checks that the patched packages were compiled, and nothing that depends on no change.
func wantOnlyDependants(t *testing.T, compiled, patched []string, moved string) {
	t.Helper()
	for _, path := range patched {
		if !slices.Contains(compiled, path) {
			t.Fatalf("%s is not among the compiled packages, %v", path, compiled)
		}
	}
	changed := append(slices.Clone(patched), moved)
	listed := run(t, "go", append([]string{"list", "-C", mainModule, "-json=ImportPath,Name,Deps"}, compiled...)...)
	for decoder := json.NewDecoder(strings.NewReader(listed)); decoder.More(); {
		var p struct {
			ImportPath, Name string
			Deps             []string
		}
		must(t, decoder.Decode(&p))
		depends := slices.ContainsFunc(append(p.Deps, p.ImportPath), func(path string) bool { return slices.Contains(changed, path) })
		// The go command also names each program that it links.
		if !depends && p.Name != "main" {
			t.Errorf("%s was compiled, and depends on no change", p.ImportPath)
		}
	}
}

func TestLongFIPSWithARaisedModule(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/hyperpack.yaml", []byte("suffix: fips.1\nfips: true\nmodules: {golang.org/x/net: v0.58.0}\n"), 0o644))
	t.Log(run(t, "env", "--chdir", dir, "sh", "-c", `"$0" build --only=bin,bundle 2>&1`, hyperpack(t)))
	fips := dir + "/dist"
	run(t, hyperpack(t), "verify", fips)
	wantText(t, "the build info", run(t, "go", "version", "-m", hyperkubeIn(fips)),
		"dep\tgolang.org/x/net\tv0.58.0", "GOFIPS140=v1.0.0", "fips140=on")
	wantText(t, "the version", run(t, hyperkubeIn(fips), "version"), "+fips.1\nFIPS 140-3 mode: on", "v1.0.0")
	wantText(t, "the version", run(t, "env", "GODEBUG=fips140=off", hyperkubeIn(fips), "version"), "mode: off")
	for _, name := range []string{component.Kubectl, component.Proxy, component.Etcd} {
		packagesOf := func(dist string) []string {
			return slices.Sorted(slices.Values(initialised(t, filepath.Join(filepath.Dir(hyperkubeIn(dist)), name))))
		}
		if got, want := packagesOf(fips), packagesOf(dist(t)); len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%s initialises %v, and without FIPS %v", name, got, want)
		}
	}

	n := nodeWithBundle(t, fips)
	configureNode(n, controlPlane)
	proveWorkloads(t, n)
	wantText(t, "the versions", n.Kubectl("version"), "Server Version: "+readRelease(t, fips).Version)
	handshake := func(suite string) error {
		_, err := n.Try("curl", "--silent", "--insecure", "--tlsv1.3", "--tls13-ciphers", suite, "https://127.0.0.1:10250/")
		return err
	}
	if approved, other := handshake("TLS_AES_128_GCM_SHA256"), handshake("TLS_CHACHA20_POLY1305_SHA256"); approved != nil || other == nil {
		t.Errorf("the kubelet answers AES with %v, and ChaCha20 with %v", approved, other)
	}
}

// BenchmarkPatch takes a new patch to a signed release and its delta. The released commit takes it to a release alone.
func BenchmarkPatch(b *testing.B) {
	key, _ := newKey(b)
	goCommand, err := exec.LookPath("go")
	must(b, err)
	// patched returns the command that runs a checkout's hyperpack in a new folder with that checkout's pins.
	patched := func(checkout, program string) []string {
		dir := b.TempDir()
		cloneWithBackports(b, dir, burstFix)
		run(b, "git", "-C", dir+"/kubernetes", "format-patch", "--output-directory", dir+"/patches", "HEAD~")
		must(b, os.WriteFile(dir+"/hyperpack.yaml", []byte("suffix: acme.1\npatches: [patches/]\n"), 0o644))
		run(b, "cp", checkout+"/hyperpack.lock", dir)
		path := "PATH=" + checkout + "/wrapper:" + os.Getenv("PATH")
		return []string{"--chdir", dir, "REAL_GO=" + goCommand, path, program}
	}
	timed := func(command []string, args ...string) float64 {
		return seconds(func() { run(b, "env", slices.Concat(command, args)...) })
	}
	ours, theirs := patched("..", hyperpack(b)), patched(released(b), released(b)+"/build/hyperpack")
	release := timed(ours, "build", "--sign-key", key)
	delta := timed(ours, "delta", dist(b), "dist", "-o", "patch.delta", "--sign-key", key)
	row("a new patch to a signed release and its delta : the released's", "s", release+delta, timed(theirs, "build"), "at most 2")
	loneRow("  of which the delta", "s", delta, "")
	loneRow("the same build again, with nothing changed", "s", medianOf(5, func() float64 { return timed(ours, "build", "--sign-key", key) }), "at most 1")
}
