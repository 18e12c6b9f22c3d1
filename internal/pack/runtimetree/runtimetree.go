// Package runtimetree lays out the carried runtime: containerd as it was compiled, and from Debian's
// packages runc and the network's tools, unchanged, with the libraries that they need.
package runtimetree

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/carried"
	"hyperpack/internal/pack/baseimage"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/debian"
)

// RuncPackage is Debian's package of runc.
const RuncPackage = "runc"

// Request returns what to resolve for the runtime. Its arguments are those of baseimage.Request.
func Request(suite string, keyring []byte, goArchs []string) debian.Request {
	request := baseimage.Request(suite, nil, keyring, goArchs)
	// base-files has the licences that the others' copyright files refer to.
	request.Packages = []string{"base-files", "ipset", "iptables", "nftables", RuncPackage}
	return request
}

// Layout is the runtime's folder.
type Layout struct {
	Tree *fstree.Tree
	// Packages names, sorted, those from which it has a file.
	Packages []string
	// Glibc is the oldest version of the C library that all of it runs on.
	Glibc string
}

// assembly is one run of Assemble.
type assembly struct {
	root  *baseimage.Root
	tree  fstree.Tree
	used  map[string]bool
	glibc string
}

// Assemble lays out the files of a runtime's compile and of its unpacked packages.
func Assemble(compiled map[string]fstree.Content, root *baseimage.Root) (*Layout, error) {
	a := &assembly{root: root, used: map[string]bool{}}
	entries := []fstree.Entry{fstree.File(path.Join(carried.LicensesDir, compile.LicensesFile), 0o644, compiled[compile.LicensesFile])}
	for _, name := range compile.RuntimeExecutables {
		entries = append(entries, fstree.File(path.Join(carried.BinDir, name), 0o755, compiled[name]))
	}
	for _, name := range carried.Tools() {
		entries = append(entries, fstree.File(path.Join(carried.ToolsDir, name), 0o755, fstree.Text(script(name))))
	}
	if err := a.tree.Add(entries...); err != nil {
		return nil, err
	}
	for _, step := range []func() error{a.addRunc, a.addTools, a.addLicenses} {
		if err := step(); err != nil {
			return nil, fmt.Errorf("runtime: %w", err)
		}
	}
	return &Layout{Tree: &a.tree, Packages: slices.Sorted(maps.Keys(a.used)), Glibc: a.glibc}, nil
}

// extensionsDir holds the libraries that iptables opens by name, one for each match and target.
const extensionsDir = "xtables"

// script returns the command of this name, which runs Debian's program on the libraries beside it.
func script(name string) string {
	program, arguments := name, `"$@"`
	if family, _, _ := strings.Cut(name, "-"); strings.HasSuffix(family, "tables") {
		backEnd, command := "${"+carried.ModeVariable+":-nft}", name
		for _, named := range []string{"nft", "legacy"} {
			if suffix, ok := strings.CutPrefix(name, family+"-"+named); ok {
				backEnd, command = named, family+suffix
			}
		}
		program, arguments = "xtables-"+backEnd+"-multi", command+" "+arguments
	}
	return fmt.Sprintf(`#!/bin/sh
top=${0%%/*}/..
export LD_LIBRARY_PATH="$top/%[1]s" XTABLES_LIBDIR="$top/%[1]s/%s"
exec "$top/%s/%s" %s
`, carried.LibDir, extensionsDir, carried.LibexecDir, program, arguments)
}

// take copies the file that a path of the packages leads to.
func (a *assembly) take(from, to string, mode int64) (fstree.Entry, error) {
	entry, owner, found := a.root.File(from)
	if !found {
		return entry, fmt.Errorf("no package provides /%s; choose another base.suite, or run `hyperpack lock --update`", from)
	}
	a.used[owner] = true
	return entry, a.tree.Add(fstree.File(to, mode, entry.Content))
}

// program returns where the packages have a program. Debian moves them from sbin to bin.
func (a *assembly) program(name string) string {
	if _, _, found := a.root.File("usr/bin/" + name); found {
		return "usr/bin/" + name
	}
	return "usr/sbin/" + name
}

func (a *assembly) addRunc() error {
	runc, err := a.take(a.program(carried.Runc), path.Join(carried.BinDir, carried.Runc), 0o755)
	if err != nil {
		return err
	}
	libraries, err := a.needs(runc)
	for _, library := range libraries {
		if path.Base(library) != carried.Seccomp {
			return fmt.Errorf("Debian's runc needs %s, which a host may lack; "+ //nolint:staticcheck // A name.
				"choose another base.suite", path.Base(library))
		}
	}
	return err
}

func (a *assembly) addTools() error {
	for _, name := range []string{"ipset", "nft", "xtables-legacy-multi", "xtables-nft-multi"} {
		if err := a.takeWithLibraries(a.program(name), path.Join(carried.LibexecDir, name), 0o755); err != nil {
			return err
		}
	}
	for _, entry := range a.root.Entries() {
		name := path.Base(entry.Path)
		forIP := strings.HasPrefix(name, "libxt_") || strings.HasPrefix(name, "libip")
		if forIP && path.Base(path.Dir(entry.Path)) == extensionsDir {
			if err := a.takeWithLibraries(entry.Path, path.Join(carried.LibDir, extensionsDir, name), 0o644); err != nil {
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
	libraries, err := a.needs(entry)
	for _, library := range libraries {
		if err := a.takeWithLibraries(library, path.Join(carried.LibDir, path.Base(library)), 0o644); err != nil {
			return err
		}
	}
	return err
}

func (a *assembly) addLicenses() error {
	const shared = "usr/share/common-licenses"
	for _, entry := range a.root.Entries() {
		if path.Dir(entry.Path) == shared {
			if _, err := a.take(entry.Path, path.Join(carried.LicensesDir, path.Base(shared), path.Base(entry.Path)), 0o644); err != nil {
				return err
			}
		}
	}
	for name := range a.used {
		// A package may link to the file of another from its source, which is not carried for that.
		entry, _, found := a.root.File("usr/share/doc/" + name + "/copyright")
		if !found {
			return fmt.Errorf("the package %s has no copyright file, so its licence cannot be carried", name)
		}
		if err := a.tree.Add(fstree.File(path.Join(carried.LicensesDir, "debian", name, "copyright"), 0o644, entry.Content)); err != nil {
			return err
		}
	}
	return nil
}
