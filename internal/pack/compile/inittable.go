package compile

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"hyperpack/internal/lib/dispatch"
	"hyperpack/internal/model/component"
)

const initTableFile = "initgate/table.go"

// initTable returns the source of initgate's tables: which commands import each package.
func initTable(packages graph, components []component.Component) []byte {
	commands, roots := []string{"node"}, []string{nodePackage}
	names := []dispatch.Name{{Word: "node", Command: "node"}}
	for _, c := range components {
		commands, roots = append(commands, c.Name), append(roots, entryPackage(c))
		for _, word := range c.Names() {
			names = append(names, dispatch.Name{Word: word, Command: c.Name, AsLink: true})
		}
	}
	users := map[string][]byte{}
	for place, root := range roots {
		for path := range packages.closure(root) {
			if users[path] == nil {
				users[path] = bytes.Repeat([]byte("0"), len(roots))
			}
			users[path][place] = '1'
		}
	}
	// What package main itself uses runs for every command.
	always := packages.closure(slices.DeleteFunc(slices.Clone(packages[mainPackage].Imports), func(path string) bool {
		return slices.Contains(roots, path)
	})...)

	var states, tasks strings.Builder
	for i, path := range slices.Sorted(maps.Keys(users)) {
		// The linker keeps the standard library's symbols to itself.
		if p, ok := packages[path]; ok && !p.Standard && !always[path] {
			fmt.Fprintf(&states, "//go:linkname state%d %s..inittask\nvar state%[1]d uint32\n", i, symbolPrefix(path))
			fmt.Fprintf(&tasks, "\t{&state%d, %q},\n", i, users[path])
		}
	}
	return fmt.Appendf(nil, `%spackage initgate

import (
	_ "unsafe"

	"hyperpack/internal/lib/dispatch"
)

var names = %#v

var commands = %#v

var tasks = []task{
%s}

%s`, generatedHeader, names, commands, tasks.String(), states.String())
}

// symbolPrefix spells an import path as the linker does, with dots escaped after the last slash.
func symbolPrefix(path string) string {
	last := strings.LastIndexByte(path, '/') + 1
	return path[:last] + strings.ReplaceAll(path[last:], ".", "%2e")
}
