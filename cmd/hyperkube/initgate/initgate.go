// Package initgate lets only the chosen command's packages initialise.
//
// Go runs the init of every linked package. In a multicall binary that costs start-up time, and
// gives each component the flags, metrics and feature gates that the others register. This package
// is initialised first, since it imports nothing that has an init. It marks as done the init task of
// each package that the chosen command does not import, which leaves what the standalone program runs.
package initgate

import (
	_ "unsafe" // go:linkname

	"hyperpack/internal/lib/dispatch"
)

// Binary is the name of the file, under which it is no command.
const Binary = "hyperkube"

// FlagsVerb asks for the record of the flags of the component that is named after it.
const FlagsVerb = "__flags"

// The values of the first word of the runtime's initTask.
const (
	running = 1
	done    = 2
)

// task is a package's init task, and a '1' in the place of each of commands that imports the package.
type task struct {
	state *uint32
	users string
}

//go:linkname ownState hyperpack/cmd/hyperkube/initgate..inittask
var ownState uint32

// commandLine is os.Args, without waiting for package os and all that sorts before it.
//
//go:linkname commandLine os.runtime_args
func commandLine() []string

// environment is os.Environ, likewise.
//
//go:linkname environment syscall.runtime_envs
func environment() []string

func init() {
	// Should a later Go keep this state differently, everything is initialised as usual.
	if ownState != running {
		return
	}
	args := commandLine()
	printFlags := len(args) > 1 && args[1] == FlagsVerb
	if printFlags {
		args = append([]string{args[0]}, args[2:]...)
	}
	chosen, _ := dispatch.Choose(args, names)
	if chosen == "" {
		chosen = dispatch.Resume(args, environment(), names)
	}
	// Some command may have run this file again with an empty environment, for an init of its own to
	// recognise the name. There is no telling which, so none is held back.
	if chosen == "" && len(args) > 0 && dispatch.BaseName(args[0]) != Binary && !dispatch.IsOwn(args) {
		return
	}
	place := -1
	for i, command := range commands {
		// The flags of a server that a program replaces have a place of their own, after the program's.
		if command == chosen || (printFlags && command == FlagsVerb+" "+chosen) {
			place = i
		}
	}
	for _, t := range tasks {
		if place < 0 || t.users[place] != '1' {
			*t.state = done
		}
	}
}

// OwnArgs gives a program the command line that it would have as a file of its own, before its own
// initialisers read it. It returns true, for a variable's initialiser to call it.
func OwnArgs(args *[]string) bool {
	if name, rest := dispatch.Choose(*args, names); name != "" && dispatch.BaseName((*args)[0]) != name {
		*args = append([]string{name}, rest...)
	}
	return true
}
