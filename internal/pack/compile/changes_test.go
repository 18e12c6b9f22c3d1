package compile

import (
	"debug/buildinfo"
	"fmt"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/tools/txtar"

	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/patch"
)

// patched returns the changes of these patches from testdata/patches.txtar.
func patched(t *testing.T, names ...string) (changes Changes) {
	archive, err := txtar.ParseFile("testdata/patches.txtar")
	must(t, err)
	for _, name := range names {
		at := slices.IndexFunc(archive.Files, func(file txtar.File) bool { return file.Name == name })
		p, err := patch.Parse(name, archive.Files[at].Data)
		must(t, err)
		changes.Patches = append(changes.Patches, p)
	}
	return changes
}

func (c Changes) with(path string, override Override) Changes {
	c.Modules = map[string]Override{path: override}
	return c
}

// netFolder is example.test/net in a new folder.
func netFolder(t *testing.T) Override {
	dir := t.TempDir()
	must(t, writeFiles(dir, folder(t, "example.test/net@v1.1.0")))
	must(t, writeFiles(dir, map[string][]byte{".git/HEAD": []byte(dir)}))
	hash, err := HashFolder(dir)
	must(t, err)
	return Override{Dir: dir, Hash: hash}
}

func changedRequest(t *testing.T, c *Compiler, changes Changes) (Request, error) {
	request := Request{Version: "v1.36.9+acme", Components: clients(t), Arch: runtime.GOARCH, Changes: changes}
	lock, err := c.resolve(t.Context(), "v1.36.9", request)
	request.Lock = lock
	return request, err
}

// buildChanged locks the changes, and then builds them offline.
func buildChanged(t *testing.T, c Compiler, changes Changes) *Programs {
	t.Helper()
	request, err := changedRequest(t, &c, changes)
	must(t, err)
	must(t, request.Lock.Validate())
	c.Offline = true
	programs, err := c.Build(t.Context(), "tool", request)
	must(t, err)
	pinned := request.Lock.Changes
	if pinned.FIPS = programs.FIPS; !request.Lock.Answers(changes) || !reflect.DeepEqual(pinned, programs.Changes) {
		t.Errorf("the lock has %+v, and build.json %+v", pinned, programs.Changes)
	}
	return programs
}

func greeting(t *testing.T, programs *Programs) string {
	if runtime.GOOS != "linux" {
		t.Skip("the binary is for Linux")
	}
	out, err := exec.Command(install(t, programs), "kubectl", "greet").CombinedOutput()
	must(t, err)
	return strings.TrimPrefix(strings.Join(strings.Fields(string(out)), " "), "shared kubectl | ")
}

func TestPatchesReachTheBinary(t *testing.T) {
	t.Parallel()
	programs := buildChanged(t, *smallCompiler(t), patched(t, "main", "vendor"))
	if got, want := greeting(t, programs), "dirty howdy fixed text1.0 added unused"; got != want {
		t.Errorf("the binary says %q, want %q", got, want)
	}
	want := releaseinfo.Patch{
		Name: "main", SHA256: patched(t, "main").Patches[0].SHA256,
		Files: []string{
			"pkg/greet/extra.go", "pkg/greet/more.go", "pkg/greet/words/hello.txt", "staging/src/k8s.io/component-base/added/added.go",
		},
		Skipped: []string{
			"cmd/kubeadm/app/constants/constants.go", "hack/build.sh", "pkg/greet/greet_test.go", "pkg/greet/greet_windows.go",
			"staging/src/k8s.io/sample/go.mod",
		},
		Modules: []string{"k8s.io/component-base", kubernetesModule},
	}
	if !reflect.DeepEqual(programs.Patches[0], want) {
		t.Errorf("the record is %+v, want %+v", programs.Patches[0], want)
	}
	if programs.Kubeadm.Pause != "3.9-acme" {
		t.Errorf("kubeadm's tags are %v, not the patched ones", programs.Kubeadm)
	}
	plain := buildChanged(t, *smallCompiler(t), Changes{})
	if got := greeting(t, plain); got != "clean hello net1.0 text1.0" {
		t.Errorf("with no changes the binary says %q", got)
	}
	if !reflect.DeepEqual(programs.Modules, plain.Modules) {
		t.Errorf("scanners find %v in the patched binary, and %v in the plain one", programs.Modules, plain.Modules)
	}
}

func TestModulesMove(t *testing.T) {
	t.Parallel()
	c := smallCompiler(t)
	const net, textRises = "example.test/net", "; text v1.0.0 v1.1.0 example.test/net"
	for name, test := range map[string]struct {
		changes     Changes
		says, moved string
	}{
		"a version, and what it needs": {Changes{}.with(net, Override{Version: "v1.1.0"}), "net1.1 text1.1", "net v1.0.0 v1.1.0 spec" + textRises},
		"an older version":             {Changes{}.with(net, Override{Version: "v0.9.0"}), "net0.9 text1.0", "net v1.0.0 v0.9.0 spec"},
		"a fork": {
			Changes{}.with(net, Override{Fork: "example.test/fork", Version: "v1.5.0"}),
			"fork text1.1", "net v1.0.0 example.test/fork@v1.5.0 spec" + textRises,
		},
		"a folder, patched":          {patched(t, "after-bump").with(net, netFolder(t)), "fixed1.1 text1.1", "net v1.0.0 a folder spec" + textRises},
		"go.mod, then a fix on that": {patched(t, "bump", "after-bump"), "fixed1.1 text1.1", "net v1.0.0 v1.1.0 bump" + textRises},
		"a replace line":             {patched(t, "fork"), "fork text1.1", "net v1.0.0 example.test/fork@v1.5.0 fork" + textRises},
		"the spec over a patch": {
			patched(t, "bump").with("example.test/text", Override{Version: "v1.0.0"}), "net1.1 text1.0", "net v1.0.0 v1.1.0 bump; text v1.0.0 v1.0.0 spec",
		},
		"a new module":                     {patched(t, "requires-fresh", "imports-fresh"), "net1.0 text1.0 fresh", "fresh  v1.0.0 requires-fresh"},
		"packages enter and leave vendor/": {patched(t, "vendors-more"), "net1.0 text1.0 wide", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			programs := buildChanged(t, *c, test.changes)
			var moved []string
			for _, m := range programs.Changes.Modules {
				moved = append(moved, strings.Join([]string{filepath.Base(m.Path), m.From, m.Source(), m.By}, " "))
				if !strings.HasPrefix(m.Hash, "h1:") {
					t.Errorf("%s has the hash %q", m.Path, m.Hash)
				}
			}
			if got := strings.Join(moved, "; "); got != test.moved {
				t.Errorf("moved %q, want %q", got, test.moved)
			}
			if got := greeting(t, programs); got != "dirty hello "+test.says {
				t.Errorf("the binary says %q, want %q", got, test.says)
			}
			if !slices.Contains(programs.Modules, releaseinfo.Module{Path: "example.test/pinned", Version: "v1.0.0"}) {
				t.Errorf("a module that nothing named left its pin: %v", programs.Modules)
			}
		})
	}
}

func TestChangesGiveTheSameBytesElsewhere(t *testing.T) {
	t.Parallel()
	build := func() *Programs {
		return buildChanged(t, *smallCompiler(t), patched(t, "main").with("example.test/net", netFolder(t)))
	}
	first, second := build(), build()
	for name, content := range first.Files {
		if second.Files[name].SHA256 != content.SHA256 {
			t.Errorf("%s differs", name)
		}
	}
}

func TestChangesAreRefused(t *testing.T) {
	t.Parallel()
	c, some := smallCompiler(t), Override{Version: "v1.0.0"}
	for want, changes := range map[string]Changes{
		"patch stale: pkg/greet/greet.go: hunk 1 (line 4 of the patch) does not apply": patched(t, "stale"),
		"patch missing: pkg/greet/gone.go: it does not apply, since there is no file":  patched(t, "missing"),
		"patch applied: pkg/greet/extra.go: hunk 1 (line 4 of the patch) is already":   patched(t, "applied"),
		"patch bump: go.mod: hunk 1 (line 4 of the patch) is already applied":          patched(t, "bump", "bump"),
		"patch unlinked changes nothing that is linked":                                patched(t, "vendor", "unlinked"),
		"patch old-etcd changes nothing that is linked":                                patched(t, "old-etcd"),
		"patch vendor changes nothing that is linked":                                  patched(t, "vendor", "bump"),
		"a change by hand needs a later patch":                                         patched(t, "bump-and-edit"),
		"takes example.test/net from the folder ../net":                                patched(t, "folder"),
		"no pinned module has the imported package example.test/fresh":                 patched(t, "imports-fresh"),
		"example.test/fresh is not linked":                                             patched(t, "vendor").with("example.test/fresh", some),
		"did you mean example.test/text?":                                              Changes{}.with("example.test/texxt", some),
		"example.test/net/@v/v1.7.0":                                                   Changes{}.with("example.test/net", Override{Version: "v1.7.0"}),
		"changed during the build":                                                     Changes{}.with("example.test/net", Override{Dir: netFolder(t).Dir}),
	} {
		if _, err := changedRequest(t, c, changes); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one that says %q", err, want)
		}
	}
}

// The packager's own go.sum names modules that hyperkube imports only on other systems.
func TestPatchesIgnoreAModuleThatIsNotLinked(t *testing.T) {
	t.Parallel()
	c := smallCompiler(t)
	// With one import that has a sum and one that has none, the go command leaves go.mod and vendor/ at odds.
	out, err := c.goCommand(t.TempDir(), runtime.GOARCH, Changes{}).run(t.Context(), nil, "mod", "download", "-json", "example.test/windows@v1.0.0")
	var windows module
	must(t, decodeModule(out, err, &windows))
	sums := fmt.Appendf(nil, "%s %s %s\n%[1]s %[2]s/go.mod %[4]s\n", windows.Path, windows.Version, windows.Sum, windows.GoModSum)
	c.Sources.(fstest.MapFS)["go.sum"].Data = sums
	if got := greeting(t, buildChanged(t, *c, patched(t, "vendor"))); got != "dirty hello fixed text1.0" {
		t.Errorf("the binary says %q", got)
	}
}

func TestTheLockGuardsAPatchedModule(t *testing.T) {
	t.Parallel()
	c := smallCompiler(t)
	request, err := changedRequest(t, c, patched(t, "vendor"))
	must(t, err)
	good := *request.Lock
	at := slices.IndexFunc(good.Sums, func(line string) bool { return strings.HasPrefix(line, "example.test/net v1.0.0 ") })
	request.Lock.Sums = slices.Clone(good.Sums)
	request.Lock.Sums[at] = "example.test/net v1.0.0 h1:" + strings.Repeat("A", 43) + "="
	if _, err := c.Build(t.Context(), "tool", request); err == nil || !strings.Contains(err.Error(), "checksum mismatch") {
		t.Errorf("a build gave %v", err)
	}
	if err := good.Keep(request.Lock); err == nil || !strings.Contains(err.Error(), "example.test/net v1.0.0 has another hash") {
		t.Errorf("resolving again gave %v", err)
	}
}

func TestFIPS(t *testing.T) {
	t.Parallel()
	programs := buildChanged(t, *smallCompiler(t), Changes{FIPS: true})
	info, err := buildinfo.ReadFile(install(t, programs))
	must(t, err)
	if text := info.String(); programs.FIPS != "v1.0.0" || !strings.Contains(text, "GOFIPS140=v1.0.0") || !strings.Contains(text, "fips140=on") {
		t.Errorf("build.json has %q, and the binary:\n%s", programs.FIPS, text)
	}
	if got := greeting(t, programs); got != "clean hello net1.0 text1.0" {
		t.Errorf("the binary says %q", got)
	}
}

func TestDiffers(t *testing.T) {
	changes := patched(t, "main", "vendor").with("a.test/m", Override{Dir: "m", Hash: "h1:a"})
	for want, alter := range map[string]func(*releaseinfo.Changes){
		"":                          func(*releaseinfo.Changes) {},
		"content of the patch main": func(r *releaseinfo.Changes) { r.Patches[0].SHA256 = "0" },
		"content of the folder m":   func(r *releaseinfo.Changes) { r.Modules[0].Hash = "h1:b" },
		"patches [vendor, main]":    func(r *releaseinfo.Changes) { slices.Reverse(r.Patches) },
		"patches [], and":           func(r *releaseinfo.Changes) { r.Patches = nil },
		"{a.test/m: v1.0.0}":        func(r *releaseinfo.Changes) { r.Modules[0].To = "v1.0.0" },
		"it has fips: true":         func(r *releaseinfo.Changes) { r.FIPS = fipsModule },
	} {
		record := releaseinfo.Changes{Modules: []releaseinfo.ModuleChange{
			{Path: "a.test/m", Hash: "h1:a", By: releaseinfo.BySpec}, {Path: "b.test/needed", To: "v1.0.0", By: "a.test/m"},
		}}
		for _, p := range changes.Patches {
			record.Patches = append(record.Patches, releaseinfo.Patch{Name: p.Name, SHA256: p.SHA256})
		}
		alter(&record)
		if got := changes.Differs(record); !strings.Contains(got, want) || (want == "" && got != "") {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

type notes struct {
	progress.Silent
	lines []string
}

func (n *notes) Notef(format string, args ...any) {
	n.lines = append(n.lines, fmt.Sprintf(format, args...))
}

func TestAnOverriddenVariableGivesAWarning(t *testing.T) {
	for setting, want := range map[string]string{
		"GOFIPS140=v1.0.0": "`fips: true`", "GOAMD64=v3": "GOAMD64=v3", "CGO_ENABLED=1": "CGO_ENABLED=1", "GOARCH=s390x": "platforms",
		"GOEXPERIMENT=boringcrypto": "boringcrypto", "GOFLAGS=-trimpath -race": "GOFLAGS=-race ",
		"GOFIPS140=off": "", "GOFIPS140=": "", "CGO_ENABLED=0": "", "GOARCH=arm64": "", "GOFLAGS=-mod=mod -trimpath": "", "GOPROXY=off": "",
	} {
		var got notes
		(&Compiler{Environ: []string{setting}, Progress: &got}).WarnOfEnvironment([]string{"amd64", "arm64"}, Changes{})
		if text := strings.Join(got.lines, "\n"); !strings.Contains(text, want) || (want == "" && text != "") {
			t.Errorf("%s gave %q, want %q", setting, text, want)
		}
	}
}

func TestASavedVariableGivesAWarning(t *testing.T) {
	t.Parallel()
	var got notes
	c, dir := smallCompiler(t), t.TempDir()
	must(t, writeFiles(dir, map[string][]byte{"env": []byte("GOFIPS140=v1.0.0\n")}))
	c.Environ, c.Progress = append(c.Environ, "GOENV="+dir+"/env"), &got
	buildChanged(t, *c, Changes{})
	if text := strings.Join(got.lines, "\n"); !strings.Contains(text, "GOFIPS140=v1.0.0 from `go env -w` is ignored") {
		t.Errorf("got %q", text)
	}
}

func TestExperimentsAreNoPartOfAToolchain(t *testing.T) {
	for _, version := range []string{"go1.26.8", "go1.26.8-X:nodwarf5", "go1.26.8 X:nodwarf5,jsonv2"} {
		if got := toolchainName(version); got != "go1.26.8" {
			t.Errorf("%q gave %q", version, got)
		}
	}
}
