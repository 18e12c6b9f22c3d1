// Package dispatch decides from a command line which command of a multicall binary is meant.
// It imports nothing, so that it can run before other packages are initialised.
package dispatch

// RunningVariable holds, in the environment of a command and of its children, that command's name.
// It is how a command that executes its own file again, under any name, comes back to itself.
const RunningVariable = "MULTICALL_COMMAND"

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
	if command := find(names, BaseName(args[0]), true); command != "" {
		return command, args[1:]
	}
	switch args = args[1:]; {
	case len(args) == 0:
		return "", nil
	case args[0] == "help" && len(args) > 1:
		return find(names, args[1], false), append(args[2:len(args):len(args)], "--help")
	case len(args) > 2 && (args[0] == "__complete" || args[0] == "__completeNoDesc"):
		// cobra's completion script asks, and the line is past the command's name.
		return find(names, args[1], false), append([]string{args[0]}, args[2:]...)
	}
	return find(names, args[0], false), args[1:]
}

// Resume returns the command that gets a line for which Choose has none: the one that the
// environment says is running, unless the line is the binary's own.
func Resume(args, environ []string, names []Name) string {
	if IsOwn(args) {
		return ""
	}
	const prefix = RunningVariable + "="
	for _, variable := range environ {
		if len(variable) > len(prefix) && variable[:len(prefix)] == prefix {
			return find(names, variable[len(prefix):], false)
		}
	}
	return ""
}

// IsOwn reports whether the first argument is one that the binary itself answers.
func IsOwn(args []string) bool {
	if len(args) < 2 {
		return false
	}
	switch args[1] {
	case "help", "--help", "-h", "version", "--version", "--make-symlinks", "completion", "__complete", "__completeNoDesc":
		return true
	}
	return false
}

func find(names []Name, word string, asLink bool) string {
	for _, name := range names {
		if name.Word == word && (name.AsLink || !asLink) {
			return name.Command
		}
	}
	return ""
}

// BaseName returns the last part of a path.
func BaseName(path string) string {
	for i := len(path); i > 0; i-- {
		if path[i-1] == '/' {
			return path[i:]
		}
	}
	return path
}
