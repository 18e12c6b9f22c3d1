package compile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	gomodule "golang.org/x/mod/module"
	"golang.org/x/mod/zip"
	"golang.org/x/tools/txtar"

	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/cache"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folder returns the files of the fixture below dir.
func folder(t *testing.T, dir string) map[string][]byte {
	fixture, err := txtar.ParseFile("testdata/small.txtar")
	must(t, err)
	files := map[string][]byte{}
	for _, file := range fixture.Files {
		if name, ok := strings.CutPrefix(file.Name, dir+"/"); ok {
			files[name] = file.Data
		}
	}
	return files
}

// fixtureModules returns each PATH@VERSION of the fixture.
func fixtureModules(t *testing.T) (modules []string) {
	fixture, err := txtar.ParseFile("testdata/small.txtar")
	must(t, err)
	for _, file := range fixture.Files {
		if dir, ok := strings.CutSuffix(file.Name, "/go.mod"); ok && strings.Contains(filepath.Base(dir), "@") {
			modules = append(modules, dir)
		}
	}
	return modules
}

// smallCompiler has the real compiler, gate and dispatch work on a Kubernetes of a few lines, which
// comes from a module proxy in a folder.
func smallCompiler(t *testing.T) *Compiler {
	proxy := t.TempDir()
	for _, m := range fixtureModules(t) {
		path, version, _ := strings.Cut(m, "@")
		files, dir := folder(t, m), t.TempDir()
		must(t, writeFiles(dir, files))
		var packed bytes.Buffer
		must(t, zip.CreateFromDir(&packed, gomodule.Version{Path: path, Version: version}, dir))
		must(t, writeFiles(filepath.Join(proxy, path, "@v"), map[string][]byte{
			version + ".zip": packed.Bytes(), version + ".mod": files["go.mod"],
			version + ".info": fmt.Appendf(nil, `{"Version":%q,"Time":"2026-01-02T03:04:05Z"}`, version),
		}))
	}
	sources := fstest.MapFS{"go.sum": {}, "LICENSE": {Data: []byte("ours")}}
	for name, data := range folder(t, "packager") {
		sources[name] = &fstest.MapFile{Data: data}
	}
	genuine := func(name string) []byte {
		data, err := os.ReadFile(repository + name)
		must(t, err)
		return data
	}
	for _, name := range []string{"internal/lib/dispatch/dispatch.go", "cmd/pause/main.go"} {
		sources[name] = &fstest.MapFile{Data: genuine(name)}
	}
	var mainModule txtar.Archive
	for name, data := range folder(t, "main") {
		mainModule.Files = append(mainModule.Files, txtar.File{Name: name, Data: data})
	}
	for _, name := range []string{"initgate/initgate.go", initTableFile} {
		mainModule.Files = append(mainModule.Files, txtar.File{Name: name, Data: genuine("cmd/hyperkube/" + name)})
	}
	sources[mainArchive] = &fstest.MapFile{Data: txtar.Format(&mainModule)}

	store, err := cache.Open(t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	modules := t.TempDir()
	t.Cleanup(func() {
		// The go command makes its folders read-only.
		must(t, filepath.WalkDir(modules, func(path string, _ fs.DirEntry, _ error) error { return os.Chmod(path, 0o755) }))
	})
	return &Compiler{Cache: store, Sources: sources, Progress: progress.Silent{}, Environ: append(os.Environ(),
		"GOPROXY=file://"+proxy, "GOSUMDB=off", "GOMODCACHE="+modules,
		// None of these may reach the binary.
		"GOFLAGS=-race", "GOAMD64=v4", "CGO_ENABLED=1", "GOOS=windows")}
}

func smallRequest(t *testing.T, c *Compiler) Request {
	lock, err := c.resolve(t.Context(), "v1.36.9", Request{Components: clients(t)})
	must(t, err)
	must(t, lock.Validate())
	return Request{Lock: lock, Version: "v1.36.9+acme", Components: clients(t), Arch: runtime.GOARCH, BuildDate: lock.Released}
}

func clients(t *testing.T) []component.Component {
	kubectl, err1 := component.Find(component.Kubectl)
	kubeadm, err2 := component.Find(component.Kubeadm)
	must(t, errors.Join(err1, err2))
	return []component.Component{kubectl, kubeadm}
}

func install(t *testing.T, programs *Programs) string {
	binary, err := programs.Files[Hyperkube].ReadAll()
	must(t, err)
	path := filepath.Join(t.TempDir(), Hyperkube)
	// A child of another test that inherited the open file would make it too busy to execute.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	must(t, os.WriteFile(path, binary, 0o755))
	return path
}

func TestCompile(t *testing.T) {
	c := smallCompiler(t)
	request := smallRequest(t, c)
	if want := (releaseinfo.KubeadmTags{Etcd: "3.6.6-0", Pause: "3.9", CoreDNS: "v1.2.3"}); request.Lock.Kubeadm != want {
		t.Errorf("kubeadm's tags are %v, want %v", request.Lock.Kubeadm, want)
	}
	c.Offline = true
	programs, err := c.Build(t.Context(), "tool", request)
	must(t, err)
	binary := install(t, programs)

	t.Run("only the chosen component is initialised", func(t *testing.T) {
		if runtime.GOOS != "linux" {
			t.Skip("the binary is for Linux")
		}
		for args, want := range map[string]string{
			"kubectl":         "shared kubectl | v1.36.9+acme 36 2026-01-02T03:04:05Z",
			"__flags kubectl": "shared kubectl |",
			"kubeadm":         "shared dotted.v1 kubeadm |",
			"--help":          "|",
		} {
			out, err := exec.Command(binary, strings.Fields(args)...).CombinedOutput()
			if got := strings.Join(strings.Fields(string(out)), " "); err != nil || got != want {
				t.Errorf("hyperkube %s printed %q (%v), want %q", args, got, err, want)
			}
		}
	})
	t.Run("modules are at upstream's versions, and etcd at kubeadm's", func(t *testing.T) {
		for _, want := range []releaseinfo.Module{{Path: "example.test/pinned", Version: "v1.0.0"}, {Path: etcdModule, Version: "v3.6.6"}, {Path: "k8s.io/component-base", Version: "v0.36.9"}} {
			if !slices.Contains(programs.Modules, want) {
				t.Errorf("%v is not among %v", want, programs.Modules)
			}
		}
	})
	t.Run("each command's imports are on record", func(t *testing.T) {
		data, err := programs.Files[ImportsFile].ReadAll()
		must(t, err)
		imports, err := ReadImports(bytes.NewReader(data))
		must(t, err)
		const dotted = kubernetesModule + "/dotted.v1"
		sets := imports.ByCommand()
		if !sets["kubeadm"][dotted] || sets["kubectl"][dotted] || !sets["kubectl"]["example.test/text"] ||
			!sets["kubectl"][packagerModule+"/internal/lib/dispatch"] || imports.BinarySHA256 != programs.Files[Hyperkube].SHA256 {
			t.Errorf("got %s", data)
		}
	})
	t.Run("the stamp can be read without running the binary", func(t *testing.T) {
		if version, err := Inspect(binary, runtime.GOARCH); err != nil || version != request.Version {
			t.Errorf("got %q, %v", version, err)
		}
	})
	t.Run("another folder and cache give the same bytes", func(t *testing.T) {
		again, err := smallCompiler(t).Build(t.Context(), "tool", request)
		must(t, err)
		for name, content := range programs.Files {
			if again.Files[name].SHA256 != content.SHA256 {
				t.Errorf("%s differs", name)
			}
		}
	})
	t.Run("a cross-build has no record of flags", func(t *testing.T) {
		cross := request
		cross.Arch = map[bool]string{true: "amd64", false: "arm64"}[runtime.GOARCH == "arm64"]
		programs, err := c.Build(t.Context(), "tool", cross)
		must(t, err)
		_, err = Inspect(install(t, programs), cross.Arch)
		if _, recorded := programs.Files[FlagsFile]; err != nil || recorded {
			t.Errorf("recorded: %t; %v", recorded, err)
		}
	})
}

func TestCompileRefuses(t *testing.T) {
	c := smallCompiler(t)
	request := smallRequest(t, c)
	build := func(ctx context.Context, c *Compiler, change func(*Lock)) error {
		lock, changed := *request.Lock, request
		lock.Sums, changed.Lock = slices.Clone(lock.Sums), &lock
		change(&lock)
		_, err := c.Build(ctx, "tool", changed)
		return err
	}
	offline := smallCompiler(t)
	offline.Offline = true
	cancelled, cancel := context.WithDeadline(t.Context(), time.Unix(0, 0))
	defer cancel()
	for want, err := range map[string]error{
		"cannot get Kubernetes v1.36.99": c.CheckExists(t.Context(), "v1.36.99"),
		"GOTOOLCHAIN=go1.1":              build(t.Context(), c, func(l *Lock) { l.Toolchain = "go1.1" }),
		"without --offline":              build(t.Context(), offline, func(*Lock) {}),
		"deadline exceeded":              build(cancelled, c, func(*Lock) {}),
		"checksum mismatch": build(t.Context(), c, func(l *Lock) {
			at := slices.IndexFunc(l.Sums, func(line string) bool { return strings.HasPrefix(line, "k8s.io/kubernetes v1.36.9 ") })
			l.Sums[at] = "k8s.io/kubernetes v1.36.9 h1:" + strings.Repeat("A", 43) + "="
		}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one that says %q", err, want)
		}
	}
}
