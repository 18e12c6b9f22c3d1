package compile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
)

// exportedMain is added to a linked program's package. Its name sorts first, so its variable is
// initialised first, and the program's own initialisers see the command line that it would have alone.
const (
	exportedMainFile = "0_hyperkube.go"
	exportedMain     = generatedHeader + `package program

import (
	hyperkubeOS "os"

	hyperkubeGate "` + mainPackage + `/initgate"
)

var _ = hyperkubeGate.OwnArgs(&hyperkubeOS.Args)

// HyperkubeMain runs the program.
func HyperkubeMain() { main() }
`
)

// goFiles parses the Go files of a folder but its tests.
func goFiles(dir string, mode parser.Mode) map[string]*ast.File {
	files := map[string]*ast.File{}
	names, _ := fs.Glob(os.DirFS(dir), "*.go")
	for _, name := range names {
		// The compiler is the one to explain a file that cannot be parsed.
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(dir, name), nil, mode|parser.SkipObjectResolution)
		if err == nil && !strings.HasSuffix(name, "_test.go") {
			files[name] = file
		}
	}
	return files
}

// dirOf returns the folder from which a linked program's main package is compiled.
func (s *scratch) dirOf(p *placed) string {
	if dir, ours := strings.CutPrefix(p.Package, mainPackage+"/"); ours {
		return filepath.Join(s.gocmd.dir, dir)
	}
	return filepath.Join(s.gocmd.dir, "vendor", p.Package)
}

// linkPrograms turns each program's main package into one that hyperkube imports. It stays where it
// is, in vendor/, so that its internal packages and embedded files are still its own.
func (s *scratch) linkPrograms(ctx context.Context, components []component.Component) error {
	if len(s.linkedPrograms()) > 0 {
		if err := s.vendor(ctx); err != nil {
			return err
		}
	}
	for _, p := range s.linkedPrograms() {
		dir := s.dirOf(p)
		edited := map[string][]byte{exportedMainFile: []byte(exportedMain)}
		for name, file := range goFiles(dir, parser.PackageClauseOnly) {
			source, err := os.ReadFile(filepath.Join(dir, name))
			if err != nil {
				return err
			}
			if at := int(file.Name.Pos() - file.FileStart); file.Name.Name == "main" {
				edited[name] = slices.Concat(source[:at], []byte("program"), source[at+len("main"):])
			}
		}
		if err := writeFiles(dir, edited); err != nil {
			return err
		}
		p.gocmd = s.gocmd
	}
	for path, source := range s.adapters() {
		if err := writeFiles(filepath.Join(s.gocmd.dir, "vendor", path), map[string][]byte{adapterFile: source}); err != nil {
			return err
		}
	}
	if err := s.putAfterGate(components); err != nil {
		return err
	}
	linked, err := linkedSource(components, s.record.Programs, true)
	if err != nil {
		return err
	}
	return writeFiles(s.gocmd.dir, map[string][]byte{linkedFile: linked})
}

// putAfterGate has the programs' packages wait for the init gate. One that imports next to nothing
// would be initialised before it, and so for every command; importing os makes it wait.
func (s *scratch) putAfterGate(components []component.Component) error {
	roots := s.linkedPackages()
	var builtIn []string
	for _, command := range gatedCommands(components, s.changes.Programs) {
		if !slices.Contains(roots, command.roots[0]) {
			builtIn = append(builtIn, command.roots...)
		}
	}
	// To edit one of these would compile half of Kubernetes again.
	shared := s.packages.closure(builtIn...)
	for path := range s.packages.closure(roots...) {
		if p := s.packages[path]; !p.Standard && !shared[path] && p.Name != "main" && !s.packages.closure(path)["os"] {
			source := fmt.Appendf(nil, "%spackage %s\n\nimport _ \"os\"\n", generatedHeader, p.Name)
			if err := writeFiles(filepath.Join(s.gocmd.dir, "vendor", path), map[string][]byte{exportedMainFile: source}); err != nil {
				return err
			}
		}
	}
	return nil
}

// buildPrograms compiles each of the spec's programs by itself, so that a failure has a name and comes before the rest.
func (s *scratch) buildPrograms(ctx context.Context, progress func(line string) bool, outDir string) error {
	for _, p := range s.programs {
		if p.bundled {
			continue
		}
		args := []string{"build", "-v"}
		if p.Separate {
			args = append(args, "-o", filepath.Join(outDir, p.Name), "-ldflags=-s -w -buildid="+p.ldflags("main"))
		}
		_, err := p.gocmd.run(ctx, progress, slices.Concat(args, buildFlags, []string{p.Package})...)
		if err != nil {
			return cmp.Or(ctx.Err(), inProgram(p, p.explain(err)))
		}
	}
	return nil
}

// programFlags returns what the linked programs add to the flags of hyperkube's linker.
func (s *scratch) programFlags() (flags string) {
	for _, p := range s.linkedPrograms() {
		flags += p.ldflags(p.Package)
	}
	if len(s.linkedPrograms()) > 0 {
		// For the gate to reach sharedState.
		flags += " -checklinkname=0"
	}
	return flags
}

var (
	failedPackage = regexp.MustCompile(`(?m)^# (\S+)$`)
	emptyPackage  = regexp.MustCompile(`(?m)(\S+): build constraints exclude all Go files in (.+)$`)
	importsC      = func(spec *ast.ImportSpec) bool { return spec.Path.Value == `"C"` }
)

// explain turns the go command's failure on a program into its cause and the way out.
func (p *placed) explain(err error) error {
	failed, dir := p.Package, p.packages[p.Package].Dir
	if match := emptyPackage.FindStringSubmatch(err.Error()); match != nil {
		failed, dir = match[1], match[2]
	} else if match := failedPackage.FindStringSubmatch(err.Error()); match != nil {
		failed, dir = match[1], p.packages[match[1]].Dir
	}
	for _, file := range goFiles(cmp.Or(dir, os.DevNull), parser.ImportsOnly) {
		if slices.ContainsFunc(file.Imports, importsC) {
			return fmt.Errorf("its package %s needs cgo, and every program here is static Go; "+
				"build it yourself, and carry its image in extraImages", failed)
		}
	}
	var unpinned unpinnedError
	switch isUnpinned := errors.As(err, &unpinned); {
	case isUnpinned && p.Separate:
		return fmt.Errorf("its go.mod requires no module that has the package %s; run `go mod tidy` there", unpinned.path)
	case isUnpinned:
		return fmt.Errorf("no module has the package %s at Kubernetes' pins; require one in the program's go.mod, "+
			"move one under modules, or set separate: true", unpinned.path)
	case p.Separate:
		return fmt.Errorf("it does not compile:\n%s", gist(err))
	}
	return fmt.Errorf("it does not compile at Kubernetes' pins:\n%s\n"+
		"If it compiles alone, take a version made for this Kubernetes, or set separate: true to build it at its own pins", gist(err))
}

// checkSettings refuses a variable that the linker would pass over in silence, or that is not the program's alone.
func (s *scratch) checkSettings(p *placed, components []component.Component) error {
	for _, variable := range slices.Sorted(maps.Keys(p.Set)) {
		pkg, name := splitVariable(variable)
		if pkg == "main" {
			pkg = p.Package
		}
		if !p.packages.closure(p.Package)[pkg] {
			return fmt.Errorf("set: it does not import the package %s", pkg)
		} else if !declares(p.packages[pkg].Dir, name) {
			return fmt.Errorf("set: %s has no variable %s; a constant cannot be set", pkg, name)
		}
		for _, other := range gatedCommands(components, s.changes.Programs) {
			if !p.Separate && other.name != p.Name && !other.printsFlags && s.packages.closure(other.roots...)[pkg] {
				return fmt.Errorf("set: %s would change %s too, which links that package; "+
					"take it out, or set separate: true", variable, other.name)
			}
		}
	}
	return nil
}

func declares(dir, variable string) bool {
	for _, file := range goFiles(dir, 0) {
		for _, declaration := range file.Decls {
			if group, ok := declaration.(*ast.GenDecl); ok && group.Tok == token.VAR &&
				slices.ContainsFunc(group.Specs, func(spec ast.Spec) bool {
					return slices.ContainsFunc(spec.(*ast.ValueSpec).Names, func(name *ast.Ident) bool {
						return name.Name == variable
					})
				}) {
				return true
			}
		}
	}
	return false
}

// everyPackage returns the scratch module's packages with those of the separate programs.
func (s *scratch) everyPackage() graph {
	all := graph{}
	for _, p := range s.programs {
		maps.Copy(all, p.packages)
	}
	maps.Copy(all, s.packages)
	return all
}
