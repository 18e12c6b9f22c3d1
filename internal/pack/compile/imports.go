package compile

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

const (
	importsFormat = 1
	// MaxImportsSize is some fifty times that of a default release.
	MaxImportsSize = 16 << 20
)

// Imports is imports.json: the packages that each of hyperkube's commands imports, however indirectly.
type Imports struct {
	Format int `json:"format"`
	// BinarySHA256 names the hyperkube that it describes.
	BinarySHA256 string `json:"binarySHA256"`
	// Groups has each linked package once.
	Groups []ImportGroup `json:"groups"`
}

// ImportGroup is the packages that the same commands import.
type ImportGroup struct {
	Commands []string `json:"commands"`
	Packages []string `json:"packages"`
}

func newImports(packages graph, request Request, binarySHA256 string) Imports {
	commands := gatedCommands(request.Components, request.Changes.Programs)
	always := dispatchPackages(packages, commands)
	users := map[string][]string{}
	for _, command := range commands {
		imported := packages.closure(command.roots...)
		maps.Copy(imported, always)
		for path := range imported {
			users[path] = append(users[path], command.name)
		}
	}
	groups := map[string]ImportGroup{}
	for _, path := range slices.Sorted(maps.Keys(users)) {
		key := strings.Join(users[path], ",")
		groups[key] = ImportGroup{users[path], append(groups[key].Packages, path)}
	}
	imports := Imports{Format: importsFormat, BinarySHA256: binarySHA256}
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		imports.Groups = append(imports.Groups, groups[key])
	}
	return imports
}

// dispatchPackages returns what package main itself imports, which runs for every command.
func dispatchPackages(packages graph, commands []gated) map[string]bool {
	return packages.closure(slices.DeleteFunc(slices.Clone(packages[mainPackage].Imports), func(path string) bool {
		return slices.ContainsFunc(commands, func(c gated) bool { return slices.Contains(c.roots, path) })
	})...)
}

func (i Imports) write(w io.Writer) error { return json.NewEncoder(w).Encode(i) }

// ReadImports reads an imports.json.
func ReadImports(r io.Reader) (*Imports, error) {
	var imports Imports
	if err := json.NewDecoder(io.LimitReader(r, MaxImportsSize)).Decode(&imports); err != nil {
		return nil, fmt.Errorf("not a list of imports of at most %d MiB: %w", MaxImportsSize>>20, err)
	}
	if imports.Format != importsFormat {
		return nil, fmt.Errorf("it has format %d, and this hyperpack reads %d; use a newer hyperpack", imports.Format, importsFormat)
	}
	return &imports, nil
}

// ByCommand returns the set of each command's packages.
func (i Imports) ByCommand() map[string]map[string]bool {
	sets := map[string]map[string]bool{}
	for _, group := range i.Groups {
		for _, command := range group.Commands {
			if sets[command] == nil {
				sets[command] = map[string]bool{}
			}
			for _, path := range group.Packages {
				sets[command][path] = true
			}
		}
	}
	return sets
}
