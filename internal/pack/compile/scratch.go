package compile

import (
	"bytes"
	"context"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
)

// goPackage is what the go command reports of a package.
type goPackage struct {
	ImportPath, Dir string
	Standard, Stale bool
	Imports         []string
	Module          *module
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

// writeModule writes the scratch module, has the go command complete its go.mod, and returns its packages.
func (c *Compiler) writeModule(ctx context.Context, gocmd goCommand, lock *Lock, components []component.Component) (graph, error) {
	sources, err := gatherSources(c.Sources, components)
	if err != nil {
		return nil, err
	}
	upstream, err := findKubernetes(ctx, gocmd, lock.Kubernetes)
	if err != nil {
		return nil, err
	}
	upstreamGoMod, err := os.ReadFile(upstream.GoMod)
	if err != nil {
		return nil, err
	}
	mod, err := newGoMod(c.Sources, upstreamGoMod, lock)
	if err != nil {
		return nil, err
	}
	// The packager's sums cover what a newer hyperpack links that an older lock does not know.
	packagerSums, err := fs.ReadFile(c.Sources, "go.sum")
	if err != nil {
		return nil, err
	}
	files := sources.files
	files[packagerDir+"/go.mod"] = mod.packagerText()
	if len(lock.Sums) > 0 {
		files["go.sum"] = append([]byte(strings.Join(lock.Sums, "\n")+"\n"), packagerSums...)
	}
	for {
		files["go.mod"] = mod.text(sources.foreign)
		if err := writeFiles(gocmd.dir, files); err != nil {
			return nil, err
		}
		packages, err := c.listPackages(ctx, gocmd)
		if err != nil || !mod.hold(packages.modules()) {
			return packages, err
		}
	}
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

func (c *Compiler) listPackages(ctx context.Context, gocmd goCommand) (graph, error) {
	// Unless EmbedFiles is asked for, each package that embeds a file is reported as stale.
	out, err := c.download(ctx, gocmd, slices.Concat(
		[]string{"list", "-deps", "-json=ImportPath,Dir,Standard,Stale,EmbedFiles,Imports,Module"},
		buildFlags, []string{mainPackage}, slices.Sorted(maps.Values(tinyPrograms)))...)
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
