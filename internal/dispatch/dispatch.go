// Package dispatch decides from a command line which command of a multicall binary is meant.
// It imports next to nothing, so that it can run before other packages are initialised.
package dispatch

import "strings"

// Name is one word that selects a command.
type Name struct {
	Word    string
	Command string
	// AsLink says that a file of this name selects the command too.
	AsLink bool
}

// Choose returns the selected command and its arguments, or "" if args, which start with the
// program's path, select none.
func Choose(args []string, names []Name) (command string, rest []string) {
	if len(args) == 0 {
		return "", nil
	}
	find := func(word string, asLink bool) string {
		for _, name := range names {
			if name.Word == word && (name.AsLink || !asLink) {
				return name.Command
			}
		}
		return ""
	}
	if command := find(args[0][strings.LastIndexByte(args[0], '/')+1:], true); command != "" {
		return command, args[1:]
	}
	switch args = args[1:]; {
	case len(args) == 0:
		return "", nil
	case args[0] == "help" && len(args) > 1:
		return find(args[1], false), append(args[2:len(args):len(args)], "--help")
	case IsCompletion(args) && len(args) > 2:
		// The command's name is complete, so the rest of the line is the command's to complete.
		return find(args[1], false), append([]string{args[0]}, args[2:]...)
	}
	return find(args[0], false), args[1:]
}

// IsCompletion reports whether args are a request from one of cobra's completion scripts.
func IsCompletion(args []string) bool {
	return len(args) > 0 && (args[0] == "__complete" || args[0] == "__completeNoDesc")
}
