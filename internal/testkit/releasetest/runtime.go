package releasetest

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"hyperpack/internal/model/artefact"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/spec"
	"hyperpack/internal/testkit/debiantest"
)

// setRuntime writes a prebuilt runtime that matches a spec, and the first time has the mirror serve its packages.
func (p *Project) setRuntime(s *spec.Spec, licenses []byte) {
	p.t.Helper()
	if !p.servesRuntime {
		p.Mirror.Publish(debiantest.RuntimePackages(string(Program(p.t, "", s.Archs[0])))...)
		p.servesRuntime = true
	}
	const module, command = compile.ContainerdModule, compile.ContainerdModule + "/cmd/containerd"
	version := cmp.Or(s.Runtime.Containerd, compile.DefaultContainerd)
	// From a vendor folder, the build info has a module's version with no proxy.
	sources := map[string]string{
		"go.mod":                         fmt.Sprintf("module standin\ngo 1.21\nrequire %s %s\n", module, version),
		"vendor/modules.txt":             fmt.Sprintf("# %s %s\n## explicit\n%s\n", module, version, command),
		"vendor/" + command + "/main.go": standIn,
	}
	for _, arch := range s.Archs {
		dir := path.Join("prebuilt", strings.TrimPrefix(artefact.RuntimeDir(arch), "bin/"))
		p.writeWithSum(path.Join(dir, compile.LicensesFile), licenses)
		for _, name := range compile.RuntimeExecutables {
			p.writeWithSum(path.Join(dir, name), append(compileOnce(p.t, arch, sources, "-ldflags=-s -w", "-mod=vendor", command), name...))
		}
	}
}
