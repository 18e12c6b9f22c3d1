// Package releasetest builds whole releases in tests, from a small program and a mirror on loopback.
package releasetest

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/gzsplice"
	"hyperpack/internal/model/architecture"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/spec"
	"hyperpack/internal/testkit/debiantest"
	"hyperpack/release"
)

// Project is a folder with a spec, prebuilt programs and a cache of its own.
type Project struct {
	t      testing.TB
	Dir    string
	Mirror *debiantest.Mirror
	// Options builds into Dir/dist from Dir/prebuilt. A test may change it.
	Options release.Options

	servesRuntime bool
}

// New returns a project for a spec, which must not have the key "base".
func New(t testing.TB, specText string) *Project {
	t.Helper()
	p := &Project{t: t, Dir: t.TempDir(), Mirror: debiantest.NewMirror(t, debiantest.BasePackages()...)}
	p.Options = release.Options{
		Inputs: release.Inputs{
			SpecFile: p.Path(spec.FileName), CacheDir: p.Path("cache"), Mirror: p.Mirror.URL, Now: time.Now(),
		},
		OutDir: p.Path("dist"), Prebuilt: []string{p.Path("prebuilt")},
	}
	p.WriteFile("keys.gpg", p.Mirror.Keyring)
	p.SetSpec(specText)
	return p
}

// Path returns the path of a file in the project.
func (p *Project) Path(name string) string { return filepath.Join(p.Dir, name) }

// WriteFile writes a file in the project.
func (p *Project) WriteFile(name string, data []byte) {
	p.t.Helper()
	p.must(os.MkdirAll(filepath.Dir(p.Path(name)), 0o755))
	p.must(os.WriteFile(p.Path(name), data, 0o755))
}

// SetSpec replaces the spec, and writes prebuilt programs that match it.
func (p *Project) SetSpec(text string) {
	p.t.Helper()
	p.WriteFile(spec.FileName, []byte(text+"\nbase: {keyring: keys.gpg}\n"))
	s, err := spec.Read(p.Options.SpecFile)
	p.must(err)
	info := compile.Info{
		Format: 1, Version: s.Version(), Components: s.ComponentNames(),
		Kubeadm: releaseinfo.KubeadmTags{Etcd: "3.7.0-0", Pause: "3.10.2", CoreDNS: "v1.14.6"},
	}
	if s.Has(component.Etcd) {
		info.Etcd = "v3.7.0"
	}
	for _, program := range s.Changes.Programs {
		record := releaseinfo.Program{
			Name: program.Name, Package: program.Package, Module: program.Package, Version: program.Version,
			Hash: "h1:" + strings.Repeat("A", 43) + "=", Separate: program.Separate, Set: program.Set,
		}
		if program.Folder != nil {
			record.Hash = program.Folder.Hash
		}
		info.Programs = append(info.Programs, record)
	}
	encoded, err := json.Marshal(info)
	p.must(err)
	var licenses bytes.Buffer
	p.must(gzsplice.WriteTar(&licenses, []fstree.Entry{fstree.File("LICENSES/LICENSE", 0o644, fstree.Text("terms\n"))}, time.Unix(0, 0), nil))
	for _, arch := range s.Archs {
		p.SetPrebuilt(arch, "build.json", encoded)
		p.SetPrebuilt(arch, compile.LicensesFile, licenses.Bytes())
		for _, name := range slices.Concat(compile.Executables, []string{compile.InstallerStub}, info.Separate()) {
			// The name at the end makes each program's bytes its own.
			p.SetPrebuilt(arch, name, append(Program(p.t, s.Version(), arch), name...))
		}
	}
	if s.Runtime.Bundled {
		p.setRuntime(s, licenses.Bytes())
	}
}

// SetPrebuilt writes one file of the prebuilt programs, with its sum.
func (p *Project) SetPrebuilt(arch, name string, data []byte) {
	p.t.Helper()
	p.writeWithSum(filepath.Join("prebuilt/linux", arch, name), data)
}

func (p *Project) writeWithSum(path string, data []byte) {
	p.t.Helper()
	p.WriteFile(path, data)
	p.WriteFile(path+compile.SumSuffix, fmt.Appendf(nil, "%x\n", sha256.Sum256(data)))
}

// Build builds the given targets, or the standard ones, and returns the release folder.
func (p *Project) Build(only ...string) string {
	p.t.Helper()
	_, err := p.Try(only...)
	p.must(err)
	return p.Options.OutDir
}

// Try is Build for a test that looks at the summary or the error.
func (p *Project) Try(only ...string) (*release.Summary, error) {
	options := p.Options
	options.Only = only
	return release.Build(p.t.Context(), options)
}

func (p *Project) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

var programs sync.Map

// Program returns a static Go program that is stamped as hyperkube would be, or unstamped for the
// version "". It is compiled for this machine, and only its header claims arch.
func Program(t testing.TB, version, arch string) []byte {
	t.Helper()
	ldflags := "-ldflags=-s -w"
	if version != "" {
		ldflags += " -buildid=hyperkube/" + version
	}
	return compileOnce(t, arch, map[string]string{"main.go": standIn}, ldflags, "main.go")
}

const standIn = "package main\n\nfunc main() { println(\"it runs\") }\n"

// compileOnce returns what `go build` makes of these files and arguments, with a header that claims arch.
func compileOnce(t testing.TB, arch string, sources map[string]string, arguments ...string) []byte {
	t.Helper()
	build, _ := programs.LoadOrStore(fmt.Sprint(sources, arguments), sync.OnceValues(func() ([]byte, error) {
		dir, files := t.TempDir(), fstest.MapFS{}
		for name, text := range sources {
			files[name] = &fstest.MapFile{Data: []byte(text)}
		}
		if err := os.CopyFS(dir, files); err != nil {
			return nil, err
		}
		cmd := exec.Command("go", append([]string{"build", "-trimpath", "-o", "program"}, arguments...)...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
		if out, err := cmd.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("%w\n%s", err, out)
		}
		return os.ReadFile(filepath.Join(dir, "program"))
	}))
	program, err := build.(func() ([]byte, error))()
	if err != nil {
		t.Fatal(err)
	}
	program = slices.Clone(program)
	const machineOffset = 18
	binary.LittleEndian.PutUint16(program[machineOffset:], uint16(architecture.Of(arch).Machine))
	return program
}
