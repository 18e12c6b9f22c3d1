package releaseinfo

import "cmp"

// Program is a Go main package that the spec adds to the release.
type Program struct {
	Name string `json:"name"`
	// Package is its import path, within Module.
	Package string `json:"package"`
	Module  string `json:"module"`
	// Version is the module's; empty for a folder.
	Version string `json:"version,omitempty"`
	// Hash is the h1: hash of the module as in go.sum, or of the folder's files that are compiled.
	Hash string `json:"hash"`
	// Separate says that it is a file of its own, at its own pins.
	Separate bool `json:"separate,omitempty"`
	// Set holds the string variables that the linker sets, by PACKAGE.NAME.
	Set map[string]string `json:"set,omitempty"`
}

// Source says where the program comes from: PACKAGE@VERSION, or PACKAGE@HASH for a folder.
func (p Program) Source() string { return p.Package + "@" + cmp.Or(p.Version, p.Hash) }

// Separate returns the names of the programs that are files of their own.
func (c Changes) Separate() []string {
	var names []string
	for _, p := range c.Programs {
		if p.Separate {
			names = append(names, p.Name)
		}
	}
	return names
}
