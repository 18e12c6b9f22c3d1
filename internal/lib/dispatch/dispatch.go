// Package dispatch decides from a command line which command of a multicall binary is meant.
// It imports nothing, so that it can run before other packages are initialised.
package dispatch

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
	if command := find(baseName(args[0]), true); command != "" {
		return command, args[1:]
	}
	switch args = args[1:]; {
	case len(args) == 0:
		return "", nil
	case args[0] == "help" && len(args) > 1:
		return find(args[1], false), append(args[2:len(args):len(args)], "--help")
	case len(args) > 2 && (args[0] == "__complete" || args[0] == "__completeNoDesc"):
		// cobra's completion script asks, and the line is past the command's name.
		return find(args[1], false), append([]string{args[0]}, args[2:]...)
	}
	return find(args[0], false), args[1:]
}

func baseName(path string) string {
	for i := len(path); i > 0; i-- {
		if path[i-1] == '/' {
			return path[i:]
		}
	}
	return path
}
