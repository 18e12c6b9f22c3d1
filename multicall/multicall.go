// Package multicall makes one binary act as several programs, chosen by the name that it is run
// under or by its first argument.
package multicall

import (
	"os"
	"path/filepath"

	"hyperpack/internal/lib/dispatch"
)

// Command is one of the programs in the binary.
type Command struct {
	Name string
	// Aliases select the command too, but --make-symlinks makes no link for them.
	Aliases []string
	Summary string
	// Main is the program's own main function. It finds its name and arguments in os.Args, and
	// either exits or returns for success.
	Main func()
	// SubcommandOnly is for a name that other software owns: no link is made or recognised for it.
	SubcommandOnly bool
	// Unlinked keeps --make-symlinks from making a link that could hide another's program. One made by hand works.
	Unlinked bool
}

// Program is a multicall binary.
type Program struct {
	Name    string
	Summary string
	Version string
	// Example is shown in the help.
	Example  string
	Commands []Command
}

// Main runs the command that os.Args selects, or else the binary's own help, version, completion
// and --make-symlinks, and exits. It parses no flag of a command and installs no signal handler.
//
// A command finds its name in the variable MULTICALL_COMMAND. If it executes its own file again with
// a command line that selects nothing, that command gets the line as it is.
func (p Program) Main() {
	if command, args := p.choose(os.Args, os.Environ()); command != nil {
		_ = os.Setenv(dispatch.RunningVariable, command.Name) // It fails only for a name with a NUL in it.
		os.Args = args
		command.Main()
		os.Exit(0)
	}
	os.Exit(p.runOwn(os.Args[min(1, len(os.Args)):], os.Stdout, os.Stderr))
}

// choose returns the selected command, if any, and the os.Args that it would have on its own.
func (p Program) choose(args, environ []string) (*Command, []string) {
	var names []dispatch.Name
	for _, command := range p.Commands {
		for _, word := range append([]string{command.Name}, command.Aliases...) {
			names = append(names, dispatch.Name{Word: word, Command: command.Name, AsLink: !command.SubcommandOnly})
		}
	}
	name, rest := dispatch.Choose(args, names)
	resumed := name == ""
	if resumed {
		name = dispatch.Resume(args, environ, names)
	}
	for _, command := range p.Commands {
		if command.Name != name {
			continue
		} else if resumed {
			return &command, args
		}
		self := command.Name
		if command.SubcommandOnly {
			self = p.Name + " " + command.Name
		} else if filepath.Base(args[0]) == command.Name {
			self = args[0]
		}
		return &command, append([]string{self}, rest...)
	}
	return nil, nil
}
