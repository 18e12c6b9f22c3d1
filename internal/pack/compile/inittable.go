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

// gated is a way to run hyperkube, and the packages whose imports it initialises.
type gated struct {
	name  string
	roots []string
	// printsFlags marks the built-in server that is still linked, for its flags, where a program replaces it.
	printsFlags bool
}

func gatedCommands(components []component.Component, programs []Program) []gated {
	commands := []gated{{name: "node", roots: []string{nodePackage}}}
	for _, c := range components {
		at := slices.IndexFunc(programs, func(p Program) bool { return p.Name == c.Name })
		roots := []string{entryPackage(c)}
		switch {
		case c.Separate:
			roots[0] = handoverPackage
		case at >= 0:
			roots[0] = programs[at].Package
		case c.Bundled:
			roots[0] = upstreams[c.Name].mainPath(c.Name)
		}
		if upstreams[c.Name].prepare != "" {
			roots = append(roots, nodeToolsPackage)
		}
		if commands = append(commands, gated{name: c.Name, roots: roots}); at >= 0 && c.Server != nil {
			commands = append(commands, gated{name: "__flags " + c.Name, roots: []string{entryPackage(c)}, printsFlags: true})
		}
	}
	return commands
}

// sharedState lists the standard packages whose init changes what a program does that never imports
// them: they add pages to the default HTTP server. They are gated only where programs are linked.
var sharedState = []string{"expvar", "net/http/pprof"}

// initTable returns the source of initgate's tables: which commands import each package.
func initTable(packages graph, request Request) []byte {
	var commands []string
	users := map[string][]byte{}
	all := gatedCommands(request.Components, request.Changes.Programs)
	for place, command := range all {
		commands = append(commands, command.name)
		for path := range packages.closure(command.roots...) {
			if users[path] == nil {
				users[path] = bytes.Repeat([]byte("0"), len(all))
			}
			users[path][place] = '1'
		}
	}
	names := []dispatch.Name{{Word: "node", Command: "node"}}
	for _, c := range request.Components {
		for _, word := range c.Names() {
			names = append(names, dispatch.Name{Word: word, Command: c.Name, AsLink: !isSubcommandOnly(c)})
		}
	}
	hasPrograms := len(request.Changes.Bundled) > 0 ||
		slices.ContainsFunc(request.Changes.Programs, func(p Program) bool { return !p.Separate })
	always := dispatchPackages(packages, all)

	var states, tasks strings.Builder
	for i, path := range slices.Sorted(maps.Keys(users)) {
		// The linker keeps the standard library's symbols to itself, unless it is told otherwise.
		if p, ok := packages[path]; ok && !always[path] && (!p.Standard || (hasPrograms && slices.Contains(sharedState, path))) {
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
