package compile

import (
	"cmp"
	"context"
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"hyperpack/internal/model/releaseinfo"
)

// checker type-checks a graph from source, each package once its imports are done.
type checker struct {
	packages graph
	adapters map[string][]byte
	files    *token.FileSet
	// results has an entry for each package that is needed.
	results map[string]*checked
	slots   chan struct{}
}

type checked struct {
	// suspect says that the package is in a moved module or depends on one. Of any other only the declarations are read.
	suspect bool
	done    chan struct{}
	types   *types.Package
}

func (s *scratch) typeCheck(ctx context.Context) (err error) {
	c := &checker{
		packages: s.packages, adapters: s.adapters(), files: token.NewFileSet(),
		results: map[string]*checked{}, slots: make(chan struct{}, runtime.GOMAXPROCS(0)),
	}
	var suspects []string
	for path := range s.packages {
		if c.plan(path, s.record.Modules).suspect {
			suspects = append(suspects, path)
		}
	}
	needed := s.packages.closure(suspects...)
	step := s.compiler.Progress.Start("type-check", int64(len(needed)))
	defer func() { step.End(err) }()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var all sync.WaitGroup
	for path := range needed {
		all.Go(func() {
			defer close(c.results[path].done)
			for _, imported := range s.packages[path].Imports {
				<-c.results[imported].done
			}
			c.slots <- struct{}{}
			defer func() { <-c.slots }()
			if ctx.Err() == nil {
				if err := c.check(s.packages[path]); err != nil {
					fail(TypeError{strings.ReplaceAll(err.Error(), s.packages[path].Dir, path), s.blame(s.packages[path])})
				}
				step.Advance(1)
			}
		})
	}
	all.Wait()
	return context.Cause(ctx)
}

// blame returns the moved modules of a package and of its direct imports, and what moved each.
func (s *scratch) blame(p goPackage) (named []string) {
	for _, moved := range s.record.Modules {
		if slices.ContainsFunc(append([]string{p.ImportPath}, p.Imports...), func(path string) bool {
			return s.packages[path].Module != nil && s.packages[path].Module.Path == moved.Path
		}) {
			named = append(named, moved.Path, moved.By)
		}
	}
	return named
}

func (c *checker) plan(path string, moved []releaseinfo.ModuleChange) *checked {
	if c.results[path] == nil {
		p := c.packages[path]
		result := &checked{done: make(chan struct{})}
		result.suspect = p.Module != nil && slices.ContainsFunc(moved, func(m releaseinfo.ModuleChange) bool { return m.Path == p.Module.Path })
		c.results[path] = result
		for _, imported := range p.Imports {
			result.suspect = c.plan(imported, moved).suspect || result.suspect
		}
	}
	return c.results[path]
}

type importerFunc func(path string) (*types.Package, error)

func (find importerFunc) Import(path string) (*types.Package, error) { return find(path) }

// check returns the first error of a suspect package.
func (c *checker) check(p goPackage) (first error) {
	result := c.results[p.ImportPath]
	if p.ImportPath == "unsafe" {
		result.types = types.Unsafe
		return nil
	}
	var files []*ast.File
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(c.files, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		files = append(files, file)
	}
	if source := c.adapters[p.ImportPath]; source != nil {
		file, err := parser.ParseFile(c.files, filepath.Join(p.Dir, adapterFile), source, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		files = append(files, file)
	}
	config := types.Config{
		IgnoreFuncBodies: !result.suspect, Sizes: types.SizesFor("gc", runtime.GOARCH),
		Error: func(err error) {
			if result.suspect {
				first = cmp.Or(first, err)
			}
		},
		Importer: importerFunc(func(path string) (*types.Package, error) {
			if imported := c.results[cmp.Or(p.ImportMap[path], path)]; imported != nil && imported.types != nil {
				return imported.types, nil
			}
			return nil, errors.New("the go command did not list it")
		}),
	}
	result.types, _ = config.Check(p.ImportPath, c.files, files, nil)
	return first
}
