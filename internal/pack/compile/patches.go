package compile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	gomodule "golang.org/x/mod/module"

	"hyperpack/internal/pack/patch"
)

// appliedPatch is a patch, and what became of it.
type appliedPatch struct {
	*patch.Patch
	// moves holds what its changes to go.mod ask for, by module path.
	moves       map[string]gomodule.Version
	setsGodebug bool
	outcomes    []outcome
}

// outcome is an edit that was tried. Its error counts only if the file reaches the binary.
type outcome struct {
	patch.Edit
	before, after []byte
	err           error
}

const modulesTxt = "vendor/modules.txt"

// importName turns a path in the Kubernetes repository into its package's import path and its own name.
func importName(file string) string {
	for _, folder := range []string{"staging/src/", "vendor/"} {
		if name, ok := strings.CutPrefix(file, folder); ok {
			return name
		}
	}
	return kubernetesModule + "/" + file
}

// neverLinked reports whether a file's name alone keeps it out of the binary.
func neverLinked(file string) bool {
	return strings.HasSuffix(file, "_test.go") || file == modulesTxt ||
		slices.Contains([]string{"go.mod", "go.sum", "go.work", "go.work.sum"}, path.Base(file))
}

// checkout reads the Kubernetes repository out of the modules that are its parts.
type checkout struct {
	*scratch
	// selected holds the version of every module that the build knows.
	selected map[string]string
	fetched  map[string]module
}

// locate returns the module that a file of the repository belongs to, if any, and its path there.
func (r *checkout) locate(file string) (modulePath, inside string) {
	name := importName(file)
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if r.selected[dir] != "" && dir != packagerModule {
			return dir, name[len(dir)+1:]
		}
	}
	return "", ""
}

func (r *checkout) read(file string) ([]byte, error) {
	modulePath, inside := r.locate(file)
	if r.fetched[modulePath].Dir == "" {
		return nil, fs.ErrNotExist
	}
	return os.ReadFile(filepath.Join(r.fetched[modulePath].Dir, inside))
}

// fetch downloads the module of a file, which the go command checks against the lock.
func (r *checkout) fetch(ctx context.Context, file string) error {
	path, _ := r.locate(file)
	if _, done := r.fetched[path]; done || path == "" || file == "" {
		return nil
	}
	source := cmp.Or(r.mod.replacements()[path], gomodule.Version{Path: path, Version: r.mod.wanted(path, r.selected[path])})
	m := module{Path: source.Path}
	if source.Version == "" {
		m.Dir = filepath.Join(r.gocmd.dir, source.Path)
		m.GoMod = filepath.Join(m.Dir, "go.mod")
	} else {
		out, err := r.compiler.download(ctx, r.gocmd, "mod", "download", "-json", source.String())
		if err := decodeModule(out, err, &m); err != nil {
			return err
		}
		if err := r.pin(m); err != nil {
			return err
		}
	}
	r.fetched[path] = m
	return nil
}

// pin adds a module to go.sum, which the go command does not do for one that it reads from a copy.
func (s *scratch) pin(m module) error {
	sums, err := os.ReadFile(filepath.Join(s.gocmd.dir, "go.sum"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	sums = fmt.Appendf(sums, "%s %s %s\n%[1]s %[2]s/go.mod %[4]s\n", m.Path, m.Version, m.Sum, m.GoModSum)
	return writeFiles(s.gocmd.dir, map[string][]byte{"go.sum": sums})
}

// applyPatches applies every edit that it can, and has go.mod take each changed module from a copy.
// That leaves new imports and packages, build constraints and embedded files to the go command.
func (s *scratch) applyPatches(ctx context.Context) error {
	if err := s.writeGoMod(); err != nil {
		return err
	}
	edges, err := s.requireGraph(ctx)
	if err != nil {
		return err
	}
	s.mod.findNeeds(edges)
	repo := &checkout{scratch: s, selected: edges.selected(), fetched: map[string]module{}}
	tree := &patch.Tree{Base: repo.read}
	for i, p := range s.patches {
		for _, edit := range p.Edits {
			if !edit.ChangesContent() || !slices.ContainsFunc(edit.Paths(), func(file string) bool { return !neverLinked(file) }) {
				continue
			}
			if err := errors.Join(repo.fetch(ctx, edit.Old), repo.fetch(ctx, edit.New)); err != nil {
				return err
			}
			result := outcome{Edit: edit}
			var regenerated bool
			if regenerated, result.err = repo.regenerates(tree, s.patches[i:], edit); regenerated && result.err == nil {
				continue
			}
			// A file that cannot be read fails its edit, below.
			result.before, _ = tree.Read(edit.Old)
			if !regenerated {
				result.err = tree.Apply(edit)
			}
			result.after, _ = tree.Read(edit.New)
			p.outcomes = append(p.outcomes, result)
		}
	}
	return repo.write(tree.Changed)
}

// regenerates reports whether an edit of rest[0] is only the work of `go mod vendor`, which the
// module itself stands in for. The error is for one that also holds a change by hand.
func (r *checkout) regenerates(tree *patch.Tree, rest []*appliedPatch, edit patch.Edit) (bool, error) {
	file := cmp.Or(edit.New, edit.Old)
	if !strings.HasPrefix(file, "vendor/") {
		return false, nil
	}
	modulePath, _ := r.locate(file)
	if slices.ContainsFunc(rest[1:], func(p *appliedPatch) bool { return p.moves[modulePath].Path != "" }) {
		return true, nil
	}
	if source, moved := rest[0].moves[modulePath]; moved {
		have := r.fetched[modulePath]
		if edit.New != "" && have.Path == source.Path && have.Version == source.Version && !tree.Holds(edit) {
			return true, fmt.Errorf("%s: the patch moves this module to %s, whose file differs from the patch's, "+
				"and a change by hand needs a later patch of its own", file, source)
		}
		return true, nil
	}
	// Packages enter and leave vendor/ as imports change.
	at := slices.IndexFunc(rest[0].Edits, func(e patch.Edit) bool { return e.New == modulesTxt })
	if at < 0 || edit.Old == edit.New {
		return false, nil
	}
	left := edit.Old == "" || rest[0].Edits[at].Removes(path.Dir(importName(edit.Old)))
	return left && (edit.New == "" || tree.Holds(edit)), nil
}

func (r *checkout) write(changed map[string][]byte) error {
	r.mod.patched = map[string]gomodule.Version{}
	for file, data := range changed {
		modulePath, inside := r.locate(file)
		if modulePath == "" || neverLinked(file) {
			continue
		}
		dir, source := filepath.Join(r.gocmd.dir, localDir(patchedDir, modulePath)), r.fetched[modulePath]
		if _, copied := r.mod.patched[modulePath]; !copied {
			r.mod.patched[modulePath] = gomodule.Version{Path: source.Path, Version: source.Version}
			// An old module has no go.mod among its files.
			if err := cmp.Or(copySources(source.Dir, dir), copyFile(source.GoMod, filepath.Join(dir, "go.mod"))); err != nil {
				return err
			}
		}
		var err error
		if data == nil {
			err = os.RemoveAll(filepath.Join(dir, inside))
		} else {
			err = writeFiles(dir, map[string][]byte{inside: data})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// failure adds the patch's name, and the way out, to the error of an edit.
func (s *scratch) failure(p *appliedPatch, err error) error {
	if errors.Is(err, patch.ErrApplied) {
		return fmt.Errorf("patch %s: %w, by Kubernetes %s or an earlier patch; "+
			"take out that part, or the whole patch if the rest is applied too", p.Name, err, s.mod.lock.Kubernetes)
	}
	return fmt.Errorf("patch %s: %w; make the patch again on Kubernetes %s", p.Name, err, s.mod.lock.Kubernetes)
}
