package multicall

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"hyperpack/internal/suggest"
)

// failure marks an error in doing what was asked. Every other error is wrong usage.
type failure struct{ error }

// runOwn handles a command line that selects no command, and returns the exit status.
func (p Program) runOwn(args []string, stdout, stderr io.Writer) int {
	root := p.ownCommand()
	root.SetArgs(append([]string{}, args...))
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.Execute()
	if err == nil {
		return 0
	}
	fmt.Fprintf(stderr, "%s: %v\n", p.Name, err)
	if errors.As(err, &failure{}) {
		return 1
	}
	fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", p.Name)
	return 2
}

func (p Program) ownCommand() *cobra.Command {
	var makeLinks bool
	root := &cobra.Command{
		Use: p.Name, Long: p.Summary, Example: p.Example, Version: p.Version,
		SilenceErrors: true, SilenceUsage: true, Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case makeLinks && len(args) > 1:
				return errors.New("--make-symlinks takes one folder")
			case makeLinks:
				return p.linkSelf(cmd.OutOrStdout(), append(args, ".")[0])
			case len(args) > 0:
				return p.unknown(args[0])
			}
			cmd.SetOut(cmd.ErrOrStderr())
			return errors.Join(cmd.Help(), errors.New("name a command"))
		},
	}
	// Flags after a mistyped name are that command's, and must not hide the suggestion.
	root.Flags().SetInterspersed(false)
	root.Flags().BoolVar(&makeLinks, "make-symlinks", false, "link each program's name to this binary, in the folder that follows (default: the current one)")
	versionLine := p.Name + " " + p.Version + "\n"
	root.SetVersionTemplate("{{.Name}} {{.Version}}\n")
	root.AddGroup(&cobra.Group{ID: "programs", Title: "Programs:"})
	for _, command := range p.Commands {
		summary := command.Summary
		for _, alias := range command.Aliases {
			summary += " (also: " + alias + ")"
		}
		// These are here for help and completion: choose has taken every real call.
		root.AddCommand(&cobra.Command{
			Use: command.Name, Aliases: command.Aliases, Short: summary, GroupID: "programs", DisableFlagParsing: true,
			RunE: func(*cobra.Command, []string) error { return fmt.Errorf("put %s first, before any flag", command.Name) },
		})
		if !command.SubcommandOnly {
			root.ValidArgs = append(root.ValidArgs, command.Aliases...)
		}
	}
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print the version", Example: "  " + p.Name + " version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) { fmt.Fprint(cmd.OutOrStdout(), versionLine) },
	})
	return root
}

func (p Program) unknown(typed string) error {
	var known []string
	for _, command := range p.Commands {
		known = append(append(known, command.Name), command.Aliases...)
	}
	return fmt.Errorf("unknown command %q; %s", typed, suggest.Hint(typed, append(known, "version", "completion", "help")))
}

func (p Program) linkSelf(stdout io.Writer, dir string) error {
	self, err := os.Executable()
	if err != nil {
		return failure{err}
	}
	made, err := p.makeLinks(self, dir)
	for _, name := range made {
		fmt.Fprintln(stdout, filepath.Join(dir, name))
	}
	if err != nil {
		return failure{err}
	}
	return nil
}
