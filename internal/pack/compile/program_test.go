package compile

import (
	"bytes"
	"debug/buildinfo"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flagcheck"
	"hyperpack/internal/model/releaseinfo"
)

var gateway = component.Component{Name: "gateway", Entry: "gateway", Server: &component.Server{}}

// inFolder returns a program in a new copy of the fixture's folder top.
func inFolder(t *testing.T, name, top, dir string) Program {
	root := t.TempDir()
	must(t, writeFiles(root, folder(t, top)))
	p := Program{Name: name}
	must(t, p.ReadFolder(filepath.Join(root, dir)))
	return p
}

func fromApp(name, command string) Program {
	return Program{Name: name, Package: "example.test/app/" + command, Version: "v1.2.0"}
}

// withPrograms locks and then builds, offline, the clients and the gateway with these programs.
func withPrograms(t *testing.T, c Compiler, programs ...Program) (*Programs, error) {
	request := Request{Version: "v1.36.9+acme", Components: append(clients(t), gateway), Arch: runtime.GOARCH}
	request.Changes.Programs = programs
	var err error
	if request.Lock, err = c.resolve(t.Context(), "v1.36.9", request); err != nil {
		return nil, err
	}
	must(t, request.Lock.Validate())
	if !request.Lock.Answers(request.Changes) {
		t.Errorf("the lock, with %+v, does not answer the request", request.Lock.Programs)
	}
	for _, p := range programs {
		if p.Name == gateway.Name {
			request.Components[2].Program = true
		} else {
			request.Components = append(request.Components, component.Component{Name: p.Name, Program: true, Separate: p.Separate})
		}
	}
	c.Offline = true
	return c.Build(t.Context(), "tool", request)
}

// says runs a binary under the first word of a line as its name, with no environment.
func says(t *testing.T, binary, line string) string {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the binary is for Linux")
	}
	out, err := (&exec.Cmd{Path: binary, Args: strings.Fields(line), Env: []string{}}).CombinedOutput()
	if err != nil {
		t.Errorf("%s: %v", line, err)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

func flagsOf(t *testing.T, programs *Programs, server string) (names []string) {
	data, err := programs.Files[FlagsFile].ReadAll()
	must(t, err)
	record, err := flagcheck.Decode(bytes.NewReader(data))
	must(t, err)
	for _, flag := range record.Components[server].Flags {
		names = append(names, flag.Name+":"+flag.Type)
	}
	return names
}

// The server stands after more components than a machine word has bits.
func TestAServerTakesOneEntryPackage(t *testing.T) {
	t.Parallel()
	c := smallCompiler(t)
	request := smallRequest(t, c)
	for i := range 70 {
		request.Components = append(request.Components, component.Component{Name: fmt.Sprint("kubeadm", i), Entry: "kubeadm"})
	}
	request.Components = append(request.Components, gateway)
	programs, err := c.Build(t.Context(), "tool", request)
	must(t, err)
	binary := install(t, programs)
	for line, want := range map[string]string{
		"hyperkube gateway": "gateway | serving",
		"kubeadm69":         "shared dotted.v1 kubeadm |",
		"hyperkube stray":   "|",
		"renamed --help":    "|",
	} {
		if got := says(t, binary, line); got != want {
			t.Errorf("%s printed %q, want %q", line, got, want)
		}
	}
	// Under an unknown name, with nothing to say who ran it, no package is held back.
	for _, want := range []string{"gateway", "kubeadm", "kubectl", "shared"} {
		if got := says(t, binary, "helper -child"); !strings.Contains(got, want) {
			t.Errorf("under an unknown name it printed %q, which lacks %s", got, want)
		}
	}
	if got := flagsOf(t, programs, "gateway"); !slices.Equal(got, []string{"port:int", "tls:bool"}) {
		t.Errorf("the recorded flags are %v", got)
	}
}

func manyPrograms(t *testing.T) []Program {
	app, alone := fromApp("app", "cmd/app"), fromApp("own-pins", "cmd/app")
	app.Set = map[string]string{"main.version": `it's 1`, "example.test/app/internal/info.Commit": `"abc"`}
	alone.Separate, alone.Set = true, map[string]string{"main.version": "v2"}
	folderAlone := inFolder(t, "own-folder", "project", "cmd/mine")
	folderAlone.Separate = true
	return []Program{
		app, {Name: "extra", Package: "k8s.io/kubernetes/cmd/extra"}, inFolder(t, "gateway", "bare", "gateway"),
		inFolder(t, "mine", "project", "cmd/mine"), folderAlone, alone,
	}
}

func TestPrograms(t *testing.T) {
	t.Parallel()
	programs, err := withPrograms(t, *smallCompiler(t), manyPrograms(t)...)
	must(t, err)
	binary := install(t, programs)

	t.Run("each runs with only its own packages initialised", func(t *testing.T) {
		for line, want := range map[string]string{
			"hyperkube app -x":     `info | embedded it's 1 "abc" net1.0 text1.0 fresh 1`,
			"app":                  `info | embedded it's 1 "abc" net1.0 text1.0 fresh 0`,
			"hyperkube extra":      "| extra",
			"hyperkube mine":       "api | mine page",
			"hyperkube mine again": "api | api | helper page",
			"hyperkube gateway":    "| replaced",
			"hyperkube own-pins":   "| over to own-pins",
			"hyperkube kubeadm":    "shared dotted.v1 kubeadm |",
		} {
			if got := says(t, binary, line); got != want {
				t.Errorf("%s printed %q, want %q", line, got, want)
			}
		}
	})
	t.Run("a separate one has its own pins", func(t *testing.T) {
		for name, want := range map[string]string{"own-pins": "info embedded v2 none net1.1 text1.1 fresh 0", "own-folder": "api own-folder page"} {
			file := install(t, &Programs{Files: map[string]fstree.Content{Hyperkube: programs.Files[name]}})
			if got := says(t, file, name); got != want {
				t.Errorf("%s printed %q, want %q", name, got, want)
			}
		}
	})
	t.Run("each module is required at the version that it has without them, which keeps Go's cache", func(t *testing.T) {
		plain, err := withPrograms(t, *smallCompiler(t))
		must(t, err)
		without, err1 := buildinfo.ReadFile(install(t, plain))
		with, err2 := buildinfo.ReadFile(binary)
		must(t, errors.Join(err1, err2))
		for _, dep := range without.Deps {
			if !slices.ContainsFunc(with.Deps, func(other *debug.Module) bool { return dep.Path == other.Path && dep.Version == other.Version }) {
				t.Errorf("%+v is not in\n%s", dep, with)
			}
		}
	})
	t.Run("a replacement has its own flags", func(t *testing.T) {
		if got := flagsOf(t, programs, "gateway"); !slices.Equal(got, []string{"colour:", "port:int"}) {
			t.Errorf("the recorded flags are %v", got)
		}
	})
	t.Run("each is recorded with its hash", func(t *testing.T) {
		var got []string
		for _, p := range programs.Programs {
			got = append(got, fmt.Sprint(p.Name, " ", p.Module, " ", p.Version, " ", len(p.Hash)))
		}
		if want := []string{
			"app example.test/app v1.2.0 47", "extra k8s.io/kubernetes v1.36.9 47", "gateway program.local/gateway  47",
			"mine example.test/project/v2  47", "own-folder example.test/project/v2  47", "own-pins example.test/app v1.2.0 47",
		}; !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	})
	t.Run("other folders and caches give the same bytes", func(t *testing.T) {
		again, err := withPrograms(t, *smallCompiler(t), manyPrograms(t)...)
		must(t, err)
		for name, content := range programs.Files {
			if again.Files[name].SHA256 != content.SHA256 {
				t.Errorf("%s differs", name)
			}
		}
	})
}

func TestProgramsAreRefusedInAFewLines(t *testing.T) {
	t.Parallel()
	c := smallCompiler(t)
	setting := func(p Program, variable string) Program {
		p.Set = map[string]string{variable: "x"}
		return p
	}
	app, untidy := fromApp("app", "cmd/app"), inFolder(t, "untidy", "bare", "untidy")
	untidyAlone := untidy
	untidyAlone.Separate = true
	for want, programs := range map[string][]Program{
		"undefined: text.Modern\nIf it compiles alone": {fromApp("modern", "cmd/modern")},
		"is package info, not package main":            {fromApp("info", "internal/info")},
		"is internal to its module":                    {inFolder(t, "hidden", "project", "internal/hidden")},
		"has that package as go-runner":                {{Name: "runner", Package: tinyPrograms[GoRunner]}},
		"cmd/native needs cgo":                         {fromApp("native", "cmd/native")},
		"halfnative needs cgo":                         {inFolder(t, "halfnative", "bare", "halfnative")},
		"example.test/app has no such folder":          {fromApp("lost", "cmd/lost")},
		"cannot get example.test/app/cmd/app at v1.9":  {{Name: "app", Package: app.Package, Version: "v1.9.0"}},
		"give its version":                             {{Name: "app", Package: app.Package}},
		"app is the same package":                      {app, fromApp("twin", "cmd/app")},
		"no module has the package example.test/fresh": {untidy},
		"run `go mod tidy`":                            {untidyAlone},
		"has no variable fixed":                        {setting(app, "main.fixed")},
		"does not import the package example.test/x":   {setting(app, "example.test/x.Y")},
		"would change kubectl too":                     {setting(inFolder(t, "sharing", "bare", "sharing"), "k8s.io/component-base/version.gitMinor")},
	} {
		_, err := withPrograms(t, *c, programs...)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "programs: ") || strings.Count(err.Error(), "\n") > 5 {
			t.Errorf("got the error %v, want a short one that says %q", err, want)
		}
	}
}

func TestAFolderIsPinnedByWhatIsCompiled(t *testing.T) {
	p := inFolder(t, "mine", "project", "cmd/mine")
	want := []string{"api/api.go", "api/go.mod", "cmd/mine/main.go", "cmd/mine/static/a/page.html", "go.mod"}
	if got := slices.Sorted(maps.Keys(p.Folder.files)); !slices.Equal(got, want) {
		t.Errorf("the files are %v, want %v", got, want)
	}
	pinned := releaseinfo.Changes{Programs: []releaseinfo.Program{{Name: p.Name, Package: p.Package, Hash: p.Folder.Hash}}}
	edit := func(name string) string {
		must(t, os.WriteFile(filepath.Join(p.Folder.Root, name), []byte("package api\n"), 0o644))
		must(t, p.ReadFolder(filepath.Join(p.Folder.Root, "cmd/mine")))
		return Changes{Programs: []Program{p}}.Differs(pinned)
	}
	if difference := edit("hyperpack.lock"); difference != "" {
		t.Errorf("a lock beside go.mod counts: %s", difference)
	}
	if difference := edit("api/api.go"); !strings.Contains(difference, "the folder of the program mine") {
		t.Errorf("after an edit: %q", difference)
	}
}
