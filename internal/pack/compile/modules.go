package compile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	gomodule "golang.org/x/mod/module"
	"golang.org/x/mod/semver"

	"hyperpack/internal/lib/suggest"
	"hyperpack/internal/model/releaseinfo"
)

// move takes a module off upstream's pin.
type move struct {
	Override
	// by is as in releaseinfo.ModuleChange.
	by string
	// exact is false for a version that what another move needs may raise further.
	exact bool
}

// requireGraph is what each version of a module requires. The main module has no version.
type requireGraph map[gomodule.Version][]gomodule.Version

func (s *scratch) requireGraph(ctx context.Context) (requireGraph, error) {
	out, err := s.compiler.download(ctx, s.gocmd, "mod", "graph")
	edges := requireGraph{}
	node := func(text string) gomodule.Version {
		path, version, _ := strings.Cut(text, "@")
		return gomodule.Version{Path: path, Version: version}
	}
	for line := range strings.Lines(string(out)) {
		from, to, _ := strings.Cut(strings.TrimSpace(line), " ")
		edges[node(from)] = append(edges[node(from)], node(to))
	}
	return edges, err
}

// selected returns the version that the go command takes of each module.
func (g requireGraph) selected() map[string]string {
	versions := map[string]string{}
	for _, required := range g {
		for _, r := range required {
			versions[r.Path] = higher(versions[r.Path], r.Version)
		}
	}
	return versions
}

// findNeeds notes the highest version of each module that a moved one requires, however indirectly.
func (m *goMod) findNeeds(edges requireGraph) {
	m.needs = map[string]move{}
	selected, replaces := edges.selected(), m.replacements()
	for _, path := range slices.Sorted(maps.Keys(m.moves)) {
		start := gomodule.Version{Path: path, Version: m.moves[path].Version}
		if _, replaced := replaces[path]; replaced {
			start.Version = selected[path]
		}
		seen := map[gomodule.Version]bool{}
		for queue := slices.Clone(edges[start]); len(queue) > 0; queue = queue[1:] {
			if next := queue[0]; !seen[next] {
				seen[next], queue = true, append(queue, edges[next]...)
				if semver.Compare(next.Version, m.needs[next.Path].Version) > 0 {
					m.needs[next.Path] = move{Override: Override{Version: next.Version}, by: path}
				}
			}
		}
	}
}

// moveModules makes the moves of the patches' changes to go.mod, and then those of the spec.
func (s *scratch) moveModules(ctx context.Context, upstreamGoMod []byte) error {
	if err := s.writeGoMod(); err != nil {
		return err
	}
	edges, err := s.requireGraph(ctx)
	if err != nil {
		return err
	}
	s.unmoved = edges.selected()
	for path, selected := range s.unmoved {
		s.unmoved[path] = cmp.Or(s.mod.replacements()[path].Version, s.mod.wanted(path, selected))
	}
	s.mod.moves = map[string]move{}
	if err := s.patchGoMod(upstreamGoMod); err != nil {
		return err
	}
	for _, path := range slices.Sorted(maps.Keys(s.changes.Modules)) {
		// Only a patch, a program or another module of the spec, can bring a new module in.
		if s.unmoved[path] == "" && len(s.changes.Patches)+len(s.changes.Programs)+len(s.changes.Bundled) == 0 &&
			len(s.changes.Modules) == 1 {
			return s.notLinked(path)
		}
		override := s.changes.Modules[path]
		s.mod.moves[path] = move{Override: override, by: releaseinfo.BySpec, exact: true}
		if override.Dir != "" {
			if err := copyFolder(override.Dir, filepath.Join(s.gocmd.dir, localDir(foldersDir, path)), override.Hash); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *scratch) notLinked(path string) error {
	hint := ""
	if nearest := suggest.Nearest(path, slices.Sorted(maps.Keys(s.unmoved))); nearest != "" && nearest != path {
		hint = fmt.Sprintf(" (did you mean %s?)", nearest)
	}
	return fmt.Errorf("modules: %s is not linked into these components%s; "+
		"take it out, or see `go version -m hyperkube` for those that are", path, hint)
}

// holdModules reports whether go.mod must change for each linked module to have its wanted version.
func (s *scratch) holdModules(ctx context.Context, linked []module) (bool, error) {
	if len(s.mod.moves) > 0 {
		// What a named module needs can be read only once it has its own version.
		named := slices.DeleteFunc(slices.Clone(linked), func(l module) bool { return !s.mod.moves[l.Path].exact })
		if s.mod.hold(named) {
			return true, nil
		}
		edges, err := s.requireGraph(ctx)
		if err != nil {
			return false, err
		}
		s.mod.findNeeds(edges)
	}
	return s.mod.hold(linked), nil
}

// origin returns where a linked module's files come from, patches aside.
func (m *goMod) origin(l module) gomodule.Version {
	return cmp.Or(m.patched[l.Path], m.replacements()[l.Path], gomodule.Version{Path: l.Path, Version: l.Version})
}

// movedModules lists the linked modules that the changes moved.
func (s *scratch) movedModules() ([]releaseinfo.ModuleChange, error) {
	sums, err := os.ReadFile(filepath.Join(s.gocmd.dir, "go.sum"))
	if err != nil {
		return nil, err
	}
	var moved []releaseinfo.ModuleChange
	for _, l := range s.packages.modules() {
		origin, named, need := s.mod.origin(l), s.mod.moves[l.Path], s.mod.needs[l.Path]
		change := releaseinfo.ModuleChange{
			Path: l.Path, From: s.unmoved[l.Path], To: origin.Version, Fork: named.Fork, Hash: named.Hash, By: named.by,
		}
		if !named.exact && named.Version != change.To {
			change.By = ""
			if need.Version == change.To {
				change.By = need.by
			}
		}
		if change.By == "" || (change.By != releaseinfo.BySpec && change.From == change.Source()) {
			continue
		}
		for line := range strings.Lines(string(sums)) {
			if hash, ok := strings.CutPrefix(line, spelled(origin)+" "); ok {
				change.Hash = strings.TrimSpace(hash)
			}
		}
		moved = append(moved, change)
	}
	slices.SortFunc(moved, func(a, b releaseinfo.ModuleChange) int { return strings.Compare(a.Path, b.Path) })
	for _, path := range slices.Sorted(maps.Keys(s.changes.Modules)) {
		if !slices.ContainsFunc(moved, func(m releaseinfo.ModuleChange) bool { return m.Path == path }) {
			return nil, s.notLinked(path)
		}
	}
	return moved, nil
}
