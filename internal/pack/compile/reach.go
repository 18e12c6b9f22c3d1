package compile

import (
	"bytes"
	"fmt"
	"go/build"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/model/architecture"
	"hyperpack/internal/model/releaseinfo"
)

// reaches returns the package that a file of the repository is compiled into or embedded in, with
// any of these contents.
func (g graph) reaches(file string, contents ...[]byte) (goPackage, bool) {
	name := importName(file)
	if neverLinked(file) {
		return goPackage{}, false
	}
	isSource := func(data []byte) bool { return compiles(path.Base(name), data) }
	if p := g[path.Dir(name)]; p.Module != nil && slices.ContainsFunc(contents, isSource) {
		return p, true
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if p := g[dir]; p.Module != nil && embeds(p.EmbedPatterns, name[len(dir)+1:]) {
			return p, true
		}
	}
	return goPackage{}, false
}

// compiles reports whether a file is source for Linux on any architecture, so that every platform
// of a release has the same record.
func compiles(name string, data []byte) bool {
	if !slices.Contains([]string{".go", ".s", ".h"}, path.Ext(name)) {
		return false
	}
	context := build.Context{
		GOOS: "linux", Compiler: "gc", BuildTags: strings.Split(buildTags, ","), ReleaseTags: build.Default.ReleaseTags,
		OpenFile: func(string) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil },
	}
	for _, context.GOARCH = range architecture.Names() {
		// The compiler is the one to explain a file that cannot be parsed.
		if match, err := context.MatchFile("", name); match || err != nil {
			return true
		}
	}
	return false
}

// embeds reports whether a pattern names the file or a folder that it is in.
func embeds(patterns []string, file string) bool {
	for name := file; name != "."; name = path.Dir(name) {
		for _, pattern := range patterns {
			if match, _ := path.Match(strings.TrimPrefix(pattern, "all:"), name); match {
				return true
			}
		}
	}
	return false
}

// contents returns what the file held, before and after. Of a file that never existed only the name is known.
func (o outcome) contents() [][]byte {
	known := slices.DeleteFunc([][]byte{o.before, o.after}, func(data []byte) bool { return data == nil })
	if len(known) == 0 {
		return [][]byte{nil}
	}
	return known
}

// missesItsFile reports whether the edit is to Go source that should be there and is not, as when a fix was made
// in another repository, such as client-go's. Passing that over would leave the fault in.
func (o outcome) missesItsFile() bool {
	top, _, _ := strings.Cut(o.Old, "/")
	// These hold modules of their own, which a build may not have downloaded.
	partial := slices.Contains([]string{"build", "cluster", "hack", "staging", "test", "third_party", "vendor"}, top)
	return o.err != nil && o.before == nil && path.Ext(o.Old) == ".go" && !partial
}

// likelyCause returns the first failed edit of a source file, for when the go command cannot say what is linked.
func (s *scratch) likelyCause() error {
	for _, p := range s.patches {
		for _, o := range p.outcomes {
			file := o.Paths()[0]
			if o.err != nil && !strings.HasPrefix(file, "test/") && compiles(path.Base(file), o.contents()[0]) {
				return s.failure(p, o.err)
			}
		}
	}
	return nil
}

// describePatch sorts a patch's files into those that reach the binary and the rest, and refuses
// a patch that failed on the former. It refuses one that has none of them too, unless it came with a folder:
// a vendor's also holds the patches to their scripts and tests.
func (s *scratch) describePatch(p *appliedPatch, moved []releaseinfo.ModuleChange) (releaseinfo.Patch, error) {
	files, skipped, modules := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, o := range p.outcomes {
		for _, file := range o.Paths() {
			if pkg, ok := s.packages.reaches(file, o.contents()...); ok && o.err != nil {
				return releaseinfo.Patch{}, s.failure(p, o.err)
			} else if ok {
				files[file], modules[pkg.Module.Path] = true, true
			}
		}
	}
	if p.setsGodebug || slices.ContainsFunc(moved, func(m releaseinfo.ModuleChange) bool {
		return p.moves[m.Path].Path != "" || p.moves[m.By].Path != ""
	}) {
		files["go.mod"] = true
	}
	for _, edit := range p.Edits {
		for _, file := range edit.Paths() {
			if !files[file] {
				skipped[file] = true
			}
		}
	}
	record := releaseinfo.Patch{
		Name: p.Name, SHA256: p.SHA256, Files: append([]string{}, slices.Sorted(maps.Keys(files))...),
		Skipped: slices.Sorted(maps.Keys(skipped)), Modules: slices.Sorted(maps.Keys(modules)),
	}
	if len(files) == 0 && (!p.InFolder || slices.ContainsFunc(p.outcomes, outcome.missesItsFile)) {
		return record, fmt.Errorf("patch %s changes nothing that is linked into these components, only %s; "+
			"take it out, or check that its paths start at the root of the Kubernetes repository",
			p.Name, strings.Join(record.Skipped[:min(len(record.Skipped), filesShown)], ", "))
	}
	return record, nil
}

// describe returns the record of the changes, once the packages are known.
func (s *scratch) describe() (record releaseinfo.Changes, err error) {
	record.FIPS = s.changes.fipsVersion()
	if !s.changes.EditsSource() {
		return record, nil
	}
	if record.Modules, err = s.movedModules(); err != nil {
		return record, err
	}
	for _, p := range s.patches {
		described, err := s.describePatch(p, record.Modules)
		if err != nil {
			return record, err
		}
		record.Patches = append(record.Patches, described)
	}
	return record, nil
}
