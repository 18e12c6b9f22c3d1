package compile

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	gomodule "golang.org/x/mod/module"

	"hyperpack/internal/model/releaseinfo"
)

// goPackage is what the go command reports of a package.
type goPackage struct {
	ImportPath, Name, Dir string
	Standard, Stale       bool
	Imports, GoFiles      []string
	ImportMap             map[string]string
	EmbedPatterns         []string
	Module                *module
}

// graph is every package of the build, by import path.
type graph map[string]goPackage

// closure returns the roots and all that they import.
func (g graph) closure(roots ...string) map[string]bool {
	reached := map[string]bool{}
	for queue := slices.Clone(roots); len(queue) > 0; queue = queue[1:] {
		if !reached[queue[0]] {
			reached[queue[0]] = true
			queue = append(queue, g[queue[0]].Imports...)
		}
	}
	return reached
}

func (g graph) modules() []module {
	byPath := map[string]module{}
	for _, p := range g {
		if p.Module != nil {
			byPath[p.Module.Path] = *p.Module
		}
	}
	return slices.Collect(maps.Values(byPath))
}

// scratch is the Go module in which hyperkube is compiled.
type scratch struct {
	compiler *Compiler
	gocmd    goCommand
	mod      *goMod
	// imports holds what the module's own packages import from others.
	imports  map[string]bool
	packages graph
	vendored bool

	changes  Changes
	patches  []*appliedPatch
	programs []*placed
	// unmoved holds the version that each module would have without the changes.
	unmoved map[string]string
	// record is what the changes came to.
	record releaseinfo.Changes
}

// writeModule writes the scratch module with the request's changes, has the go command complete its
// go.mod, and lists its packages.
func (c *Compiler) writeModule(ctx context.Context, gocmd goCommand, request Request) (*scratch, error) {
	sources, err := gatherSources(c.Sources, request.Components)
	if err != nil {
		return nil, err
	}
	upstream, err := findKubernetes(ctx, gocmd, request.Lock.Kubernetes)
	if err != nil {
		return nil, err
	}
	upstreamGoMod, err := os.ReadFile(upstream.GoMod)
	if err != nil {
		return nil, err
	}
	s := &scratch{compiler: c, gocmd: gocmd, imports: sources.foreign, changes: request.Changes}
	if s.mod, err = newGoMod(c.Sources, upstreamGoMod, request.Lock); err != nil {
		return nil, err
	}
	// The packager's sums cover what a newer hyperpack links that an older lock does not know.
	packagerSums, err := fs.ReadFile(c.Sources, "go.sum")
	if err != nil {
		return nil, err
	}
	files := sources.files
	files[packagerDir+"/go.mod"] = s.mod.packagerText()
	if sums := request.Lock.Sums; len(sums) > 0 {
		files["go.sum"] = append([]byte(strings.Join(sums, "\n")+"\n"), packagerSums...)
	}
	if err := writeFiles(gocmd.dir, files); err != nil {
		return nil, err
	}
	if err := s.makeChanges(ctx, upstreamGoMod); err != nil {
		return nil, err
	}
	if err := s.listUntilStable(ctx); err != nil {
		return nil, cmp.Or(ctx.Err(), s.likelyCause(), err)
	}
	if err := s.addPrograms(ctx); err != nil {
		return nil, err
	}
	if s.record, err = s.describe(); err != nil {
		return nil, err
	}
	if s.record.Programs, err = s.describePrograms(request.Components); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *scratch) makeChanges(ctx context.Context, upstreamGoMod []byte) error {
	if !s.changes.EditsSource() {
		return nil
	}
	for _, p := range s.changes.Patches {
		s.patches = append(s.patches, &appliedPatch{Patch: p, moves: map[string]gomodule.Version{}})
	}
	if err := s.moveModules(ctx, upstreamGoMod); err != nil || len(s.patches) == 0 {
		return err
	}
	return s.applyPatches(ctx)
}

func (s *scratch) writeGoMod() error {
	return writeFiles(s.gocmd.dir, map[string][]byte{"go.mod": s.mod.text(s.imports)})
}

// listUntilStable lists the packages, and again for as long as a linked module must be held back.
func (s *scratch) listUntilStable(ctx context.Context) (err error) {
	for again := true; again && err == nil; {
		if err := s.writeGoMod(); err != nil {
			return err
		}
		if s.packages, err = s.listPackages(ctx); err == nil {
			again, err = s.holdModules(ctx, s.packages.modules())
		}
	}
	return err
}

func writeFiles(dir string, files map[string][]byte) error {
	for name, data := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, data, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (s *scratch) listPackages(ctx context.Context) (graph, error) {
	gocmd := s.gocmd
	gocmd.pinnedOnly = s.changes.EditsSource()
	roots := slices.Concat([]string{mainPackage}, slices.Sorted(maps.Values(tinyPrograms)), s.linkedPackages())
	return s.compiler.list(ctx, gocmd, roots...)
}

// list returns these packages and all that they import.
func (c *Compiler) list(ctx context.Context, gocmd goCommand, roots ...string) (graph, error) {
	// Unless EmbedFiles is asked for, each package that embeds a file is reported as stale.
	out, err := c.download(ctx, gocmd, slices.Concat(
		[]string{"list", "-deps", "-json=ImportPath,Name,Dir,Standard,Stale,EmbedFiles,EmbedPatterns,Imports,ImportMap,GoFiles,Module"},
		buildFlags, roots)...)
	if err != nil {
		return nil, err
	}
	packages := graph{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p goPackage
		if err := decoder.Decode(&p); err != nil {
			return nil, err
		}
		packages[p.ImportPath] = p
	}
	return packages, nil
}
