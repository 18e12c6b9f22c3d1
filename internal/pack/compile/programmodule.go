package compile

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	gomodule "golang.org/x/mod/module"
	"golang.org/x/mod/semver"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
)

// The folders of the scratch module that hold the programs' folders, and the modules of separate programs.
const (
	programsDir = "programs"
	separateDir = "_separate"
)

func inProgram(p *placed, err error) error {
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	if p.bundled {
		return fmt.Errorf("cannot link %s %s, which a spec that lists its components can leave out: %w", p.Name, p.Version, err)
	}
	return fmt.Errorf("programs: %s: %w", p.Name, err)
}

// addPrograms gives each separate program a module of its own, and puts the others into go.mod.
func (s *scratch) addPrograms(ctx context.Context) error {
	if err := s.addBundled(); err != nil {
		return err
	}
	for _, program := range s.changes.Programs {
		p := &placed{Program: program, gocmd: s.gocmd}
		if s.programs = append(s.programs, p); p.Folder != nil {
			p.module, p.goMod = p.Folder.module, p.Folder.goMod
		}
		if p.Separate {
			if err := s.placeSeparately(ctx, p); err != nil {
				return inProgram(p, err)
			}
		}
	}
	if len(s.linkedPrograms()) == 0 {
		return nil
	}
	ceilings, err := s.ceilings(ctx)
	if err != nil {
		return err
	}
	for _, p := range s.linkedPrograms() {
		if err := s.placeAtPins(ctx, p, ceilings); err != nil {
			return inProgram(p, err)
		}
	}
	if err := s.keepPins(ctx, ceilings); err != nil {
		return err
	}
	return s.listUntilStable(ctx)
}

func (s *scratch) linkedPrograms() []*placed {
	return slices.DeleteFunc(slices.Clone(s.programs), func(p *placed) bool { return p.Separate })
}

// ceilings returns the selected version of each module that a program must not raise. The go
// command loads requirements lazily, so go.mod must have been resolved without the programs.
func (s *scratch) ceilings(ctx context.Context) (map[string]string, error) {
	edges, err := s.requireGraph(ctx)
	versions, pins := edges.selected(), s.mod.pins()
	maps.DeleteFunc(versions, func(path, _ string) bool {
		ours := slices.ContainsFunc(edges[gomodule.Version{Path: mainPackage}], func(m gomodule.Version) bool { return m.Path == path })
		return path == "go" || path == "toolchain" || (!ours && pins[path] == "" && !strings.HasPrefix(path, etcdModules+"etcd/"))
	})
	return versions, err
}

// placeAtPins adds a program's lines to go.mod. A tool line has `go mod vendor` copy a main package.
func (s *scratch) placeAtPins(ctx context.Context, p *placed, ceilings map[string]string) error {
	if pinned := longestParent(p.Package, slices.Collect(maps.Keys(ceilings))); p.Folder == nil && p.Version == "" {
		if p.module = pinned; pinned == "" {
			return fmt.Errorf("Kubernetes pins no module that has %s; give its version", p.Package) //nolint:staticcheck // A name.
		}
	} else if p.Folder == nil && !p.bundled {
		if err := s.findModule(ctx, p); err != nil {
			return err
		}
	}
	for _, other := range s.linkedPrograms() {
		if other == p {
			break
		} else if other.Package == p.Package {
			return fmt.Errorf("%s is the same package, and a binary links a package once; set separate: true on one", other.Name)
		} else if other.module == p.module && other.root() != p.root() {
			return fmt.Errorf("%s takes the module %s from another place; set separate: true on one", other.Name, p.module)
		}
	}
	for name, tiny := range tinyPrograms {
		if tiny == p.Package {
			return fmt.Errorf("every release has that package as %s; take the program out", name)
		}
	}
	s.mod.programs = fmt.Appendf(s.mod.programs, "tool %s\n", p.Package)
	if p.Folder != nil {
		for module := range p.Folder.modules {
			if ceilings[module] != "" || module == packagerModule {
				return fmt.Errorf("the binary already links the module %s; put its folder under modules, or set separate: true", module)
			}
		}
	} else if ceilings[p.module] != "" {
		return nil
	}
	lines, err := s.requireProgram(p)
	if !bytes.Contains(s.mod.programs, lines) {
		s.mod.programs = append(s.mod.programs, lines...)
	}
	return err
}

func (p *placed) root() string {
	if p.Folder == nil {
		return ""
	}
	return p.Folder.Root
}

// requireProgram returns the lines of go.mod that bring a program in, and copies its folder.
func (s *scratch) requireProgram(p *placed) ([]byte, error) {
	if p.Folder == nil {
		return fmt.Appendf(nil, "require %s %s\n", p.module, p.Version), nil
	}
	dir := localDir(programsDir, p.module)
	if err := p.Folder.copyTo(filepath.Join(p.gocmd.dir, dir), s.mod.packager.Go.Version); err != nil {
		return nil, err
	}
	_, major, _ := gomodule.SplitPathVersion(p.module)
	lines := fmt.Appendf(nil, "require %s %s.0.0\n", modfile.AutoQuote(p.module), cmp.Or(gomodule.PathMajorPrefix(major), "v0"))
	for _, module := range slices.Sorted(maps.Keys(p.Folder.modules)) {
		target := "./" + path.Join(dir, p.Folder.modules[module])
		lines = fmt.Appendf(lines, "replace %s => %s\n", modfile.AutoQuote(module), modfile.AutoQuote(target))
	}
	return lines, addSums(p.gocmd.dir, filepath.Join(p.gocmd.dir, dir))
}

// keepPins excludes each higher version that the programs require of a pinned module. Holding the
// module back by a replace would link the same code, but miss Go's cache for all that imports it.
func (s *scratch) keepPins(ctx context.Context, ceilings map[string]string) error {
	excludeMore := func() (bool, error) {
		edges, err := s.requireGraph(ctx)
		if err != nil {
			return false, cmp.Or(ctx.Err(), fmt.Errorf("programs: cannot read the modules that they require:\n%s", gist(err)))
		}
		lines := map[string]bool{}
		for _, m := range slices.Concat(slices.Collect(maps.Values(edges))...) {
			if ceiling := ceilings[m.Path]; ceiling != "" && semver.Compare(m.Version, ceiling) > 0 {
				lines["exclude "+spelled(m)+"\n"] = true
			}
		}
		s.mod.programs = append(s.mod.programs, strings.Join(slices.Sorted(maps.Keys(lines)), "")...)
		return len(lines) > 0, nil
	}
	for {
		if err := s.writeGoMod(); err != nil {
			return err
		}
		if more, err := excludeMore(); err != nil {
			return err
		} else if more {
			continue
		}
		// Listing a program's packages loads the requirements of each module that provides one.
		if err := s.listLinked(ctx); err != nil {
			return err
		}
		if more, err := excludeMore(); err != nil || !more {
			return err
		}
	}
}

// listLinked lists the linked programs at once, and one by one only to learn which is at fault.
func (s *scratch) listLinked(ctx context.Context) error {
	gocmd := s.gocmd
	gocmd.pinnedOnly = true
	packages, err := s.compiler.list(ctx, gocmd, s.linkedPackages()...)
	for _, p := range s.linkedPrograms() {
		check := p.checkMain
		if p.packages = packages; err != nil {
			check = func() error { return s.listProgram(ctx, p) }
		}
		if err := check(); err != nil {
			return inProgram(p, err)
		}
	}
	return err
}

func (s *scratch) linkedPackages() (paths []string) {
	for _, p := range s.linkedPrograms() {
		paths = append(paths, p.Package)
	}
	return paths
}

func (s *scratch) listProgram(ctx context.Context, p *placed) (err error) {
	gocmd := p.gocmd
	gocmd.pinnedOnly = true
	if p.packages, err = s.compiler.list(ctx, gocmd, p.Package); err != nil {
		return cmp.Or(ctx.Err(), p.explain(err))
	}
	return p.checkMain()
}

func (p *placed) checkMain() error {
	if name := p.packages[p.Package].Name; name != "main" {
		return fmt.Errorf("%s is package %s, not package main; name the package that has func main, often under cmd/", p.Package, name)
	} else if !p.Separate && slices.Contains(strings.Split(p.Package, "/"), "internal") {
		return fmt.Errorf("%s is internal to its module, so hyperkube cannot import it; set separate: true", p.Package)
	}
	return nil
}

// placeSeparately writes a module that only requires the program.
func (s *scratch) placeSeparately(ctx context.Context, p *placed) error {
	if p.Folder == nil {
		if err := s.findModule(ctx, p); err != nil {
			return err
		}
	}
	p.gocmd.dir = filepath.Join(s.gocmd.dir, separateDir, p.Name)
	if err := errors.Join(os.MkdirAll(p.gocmd.dir, 0o755), addSums(p.gocmd.dir, s.gocmd.dir)); err != nil {
		return err
	}
	lines, err := s.requireProgram(p)
	if err != nil {
		return err
	}
	text := separateGoMod(cmp.Or(p.goMod, &modfile.File{}), s.mod.packager.Go, lines)
	if err := writeFiles(p.gocmd.dir, map[string][]byte{"go.mod": text}); err != nil {
		return err
	}
	if err := s.listProgram(ctx, p); err != nil {
		return err
	}
	// The lock takes its sums from the scratch module.
	return addSums(s.gocmd.dir, p.gocmd.dir)
}

// separateGoMod returns a go.mod with these lines, which repeats from a program's own what the go
// command reads only from a main module's.
func separateGoMod(own *modfile.File, otherwise *modfile.Go, lines []byte) []byte {
	text := fmt.Appendf(nil, "module %s/%s\ngo %s\n%s", packagerModule, separateDir, cmp.Or(own.Go, otherwise).Version, lines)
	for _, setting := range own.Godebug {
		text = fmt.Appendf(text, "godebug %s=%s\n", setting.Key, setting.Value)
	}
	for _, exclude := range own.Exclude {
		text = fmt.Appendf(text, "exclude %s\n", spelled(exclude.Mod))
	}
	for _, replace := range own.Replace {
		if replace.New.Version != "" {
			text = fmt.Appendf(text, "replace %s => %s\n", spelled(replace.Old), spelled(replace.New))
		}
	}
	return text
}

func readSums(dir string) ([]string, error) {
	text, err := os.ReadFile(filepath.Join(dir, "go.sum"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	lines := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\r' || r == '\n' })
	return slices.DeleteFunc(lines, func(line string) bool { return !sumPattern.MatchString(line) }), err
}

// addSums adds to the go.sum of one folder the lines of another's.
func addSums(to, from string) error {
	ours, err1 := readSums(to)
	theirs, err2 := readSums(from)
	lines := slices.Compact(slices.Sorted(slices.Values(append(ours, theirs...))))
	return errors.Join(err1, err2, writeFiles(to, map[string][]byte{"go.sum": []byte(strings.Join(append(lines, ""), "\n"))}))
}

// describePrograms returns the programs' records, once the scratch module's packages are known.
func (s *scratch) describePrograms(components []component.Component) ([]releaseinfo.Program, error) {
	var records []releaseinfo.Program
	for _, p := range s.programs {
		if p.bundled {
			p.packages = s.packages
			s.stampBundled(p)
			continue
		}
		origin := gomodule.Version{Path: p.module, Version: p.packages[p.Package].Module.Version}
		if !p.Separate {
			p.packages = s.packages
			origin = s.mod.origin(*p.packages[p.Package].Module)
		}
		record, err := p.record(origin)
		if err := cmp.Or(err, s.checkSettings(p, components)); err != nil {
			return nil, inProgram(p, err)
		}
		records = append(records, record)
	}
	return records, nil
}
