// Package runtimetree lays out the bundled runtime: containerd as it was compiled, and from Debian's
// packages runc and the network's tools, with every library that they need and a loader for them.
package runtimetree

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/bundled"
	"hyperpack/internal/pack/baseimage"
	"hyperpack/internal/pack/compile"
)

// Layout is the runtime's folder.
type Layout struct {
	Tree *fstree.Tree
	// Packages names, sorted, those from which it has a file.
	Packages []string
	// glibc is the oldest version of the C library that all of it runs on.
	glibc string
}

// assembly is one run of Assemble.
type assembly struct {
	root  *baseimage.Root
	tree  fstree.Tree
	used  map[string]bool
	glibc string
	// loader is where the packages have that file.
	loader string
}

// Assemble lays out the files of a runtime's compile and of its unpacked packages.
func Assemble(compiled map[string]fstree.Content, root *baseimage.Root) (*Layout, error) {
	a := &assembly{root: root, used: map[string]bool{}}
	entries := []fstree.Entry{fstree.File(path.Join(bundled.LicensesDir, compile.LicensesFile), 0o644, compiled[compile.LicensesFile])}
	for _, name := range compile.RuntimeExecutables {
		entries = append(entries, fstree.File(path.Join(bundled.BinDir, name), 0o755, compiled[name]))
	}
	for _, name := range bundled.Tools() {
		entries = append(entries, fstree.File(path.Join(bundled.ToolsDir, name), 0o755, fstree.Text(script(name))))
	}
	if err := a.tree.Add(entries...); err != nil {
		return nil, err
	}
	for _, step := range []func() error{a.addLoader, a.addRunc, a.addTools, a.addLicenses} {
		if err := step(); err != nil {
			return nil, fmt.Errorf("runtime: %w", err)
		}
	}
	return &Layout{Tree: &a.tree, Packages: slices.Sorted(maps.Keys(a.used)), glibc: a.glibc}, nil
}

// extensionsDir holds the libraries that iptables opens by name, one for each match and target.
const extensionsDir = "xtables"

// script returns the command of this name, which runs Debian's program on the libraries beside it.
func script(name string) string {
	program, arguments := name, `"$@"`
	if family, _, _ := strings.Cut(name, "-"); strings.HasSuffix(family, "tables") {
		backEnd, command := "${"+bundled.ModeVariable+":-nft}", name
		for _, named := range []string{"nft", "legacy"} {
			if suffix, ok := strings.CutPrefix(name, family+"-"+named); ok {
				backEnd, command = named, family+suffix
			}
		}
		program, arguments = "xtables-"+backEnd+"-multi", command+" "+arguments
	}
	return fmt.Sprintf(`#!/bin/sh
top=${0%%/*}/..
unset LD_PRELOAD LD_AUDIT
export XTABLES_LIBDIR="$top/%[1]s/%s"
exec "$top/%s" --library-path "$top/%[1]s" "$top/%[4]s/%s" %s
`, bundled.LibDir, extensionsDir, bundled.Loader, bundled.LibexecDir, program, arguments)
}

// find returns the file that a path of the packages leads to, and counts its package as used.
func (a *assembly) find(from string) (fstree.Entry, error) {
	entry, owner, found := a.root.File(from)
	if !found {
		return entry, fmt.Errorf("no package provides /%s; choose another base.suite, or run `hyperpack lock --update`", from)
	}
	a.used[owner] = true
	return entry, nil
}

// take copies such a file.
func (a *assembly) take(from, to string, mode int64) (fstree.Entry, error) {
	entry, err := a.find(from)
	if err != nil {
		return entry, err
	}
	return entry, a.tree.Add(fstree.File(to, mode, entry.Content))
}

// takeEdited copies a program with a change.
func (a *assembly) takeEdited(from, to string, edit func([]byte) ([]byte, error)) (fstree.Entry, error) {
	entry, err := a.find(from)
	if err != nil {
		return entry, err
	}
	data, err := entry.Content.ReadAll()
	if err != nil {
		return entry, err
	}
	if data, err = edit(data); err != nil {
		return entry, fmt.Errorf("cannot bundle Debian's /%s: %w; go back to the lock that you had, or use a newer hyperpack", entry.Path, err)
	}
	open := func() (io.ReadCloser, error) { return inMemory{bytes.NewReader(data)}, nil }
	return entry, a.tree.Add(fstree.File(to, 0o755, fstree.Content{Size: int64(len(data)), Open: open}))
}

// inMemory is an io.ReaderAt, like the packages' own files, so that a program's build info can be read from it.
type inMemory struct{ *bytes.Reader }

func (inMemory) Close() error { return nil }

// program returns where the packages have a program. Debian moves them from sbin to bin.
func (a *assembly) program(name string) string {
	if _, _, found := a.root.File("usr/bin/" + name); found {
		return "usr/bin/" + name
	}
	return "usr/sbin/" + name
}

// addLoader takes the one that the tools name.
func (a *assembly) addLoader() error {
	tool, err := a.find(a.program("nft"))
	if err != nil {
		return err
	}
	program, err := tool.Content.ReadAll()
	if err != nil {
		return err
	}
	name, err := interpreterOf(program)
	if err != nil {
		return fmt.Errorf("/%s: %w", tool.Path, err)
	}
	loader, err := a.takeEdited(strings.TrimPrefix(name, "/"), bundled.Loader, isolateLoader)
	a.loader = loader.Path
	return err
}

// addRunc writes the loader's path into the program. A script could not start it, since runc executes
// a sealed copy of /proc/self/exe, which would then be the loader.
func (a *assembly) addRunc() error {
	runc, err := a.takeEdited(a.program(bundled.Runc), path.Join(bundled.BinDir, bundled.Runc), func(program []byte) ([]byte, error) {
		if loader, err := interpreterOf(program); loader == "" {
			return program, err
		}
		return relocate(program, path.Join(bundled.InstallDir, bundled.Loader), path.Join(bundled.InstallDir, bundled.LibDir))
	})
	if err != nil {
		return err
	}
	return a.takeLibraries(runc)
}

func (a *assembly) addTools() error {
	for _, name := range []string{"ipset", "nft", "xtables-legacy-multi", "xtables-nft-multi"} {
		if err := a.takeWithLibraries(a.program(name), path.Join(bundled.LibexecDir, name), 0o755); err != nil {
			return err
		}
	}
	for _, entry := range a.root.Entries() {
		name := path.Base(entry.Path)
		forIP := strings.HasPrefix(name, "libxt_") || strings.HasPrefix(name, "libip")
		if forIP && path.Base(path.Dir(entry.Path)) == extensionsDir {
			if err := a.takeWithLibraries(entry.Path, path.Join(bundled.LibDir, extensionsDir, name), 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *assembly) takeWithLibraries(from, to string, mode int64) error {
	if _, taken := a.tree.Lookup(to); taken {
		return nil
	}
	entry, err := a.take(from, to, mode)
	if err != nil {
		return err
	}
	return a.takeLibraries(entry)
}

func (a *assembly) takeLibraries(entry fstree.Entry) error {
	libraries, err := a.needs(entry)
	for _, library := range libraries {
		if err := a.takeWithLibraries(library, path.Join(bundled.LibDir, path.Base(library)), 0o644); err != nil {
			return err
		}
	}
	return err
}

func (a *assembly) addLicenses() error {
	const shared = "usr/share/common-licenses"
	for _, entry := range a.root.Entries() {
		if path.Dir(entry.Path) == shared {
			if _, err := a.take(entry.Path, path.Join(bundled.LicensesDir, path.Base(shared), path.Base(entry.Path)), 0o644); err != nil {
				return err
			}
		}
	}
	for name := range a.used {
		// A package may link to the file of another from its source, which is not bundled for that.
		entry, _, found := a.root.File("usr/share/doc/" + name + "/copyright")
		if !found {
			return fmt.Errorf("the package %s has no copyright file, so its licence cannot be carried", name)
		}
		if err := a.tree.Add(fstree.File(path.Join(bundled.LicensesDir, "debian", name, "copyright"), 0o644, entry.Content)); err != nil {
			return err
		}
	}
	return nil
}
