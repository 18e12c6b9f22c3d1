package multicall

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
)

// runOwn handles a command line that selects no command, and returns the exit status.
func (p Program) runOwn(args []string, stdout, stderr io.Writer) int {
	root := p.ownCommand()
	root.SetArgs(append([]string{}, args...))
	root.SetOut(stdout)
	root.SetErr(stderr)
	return cliutil.Run(context.Background(), root, nil)
}

func (p Program) ownCommand() *cobra.Command {
	var makeLinks bool
	root := &cobra.Command{
		Use: p.Name, Long: p.Summary, Example: p.Example, Version: p.Version,
		Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !makeLinks {
				return cliutil.NeedSubcommand(cmd, args)
			}
			if len(args) > 1 {
				return cliutil.WrongUsage(errors.New("--make-symlinks takes one folder"))
			}
			return p.linkSelf(cmd.OutOrStdout(), append(args, ".")[0])
		},
	}
	// Flags after a mistyped name are that command's, and must not hide the suggestion.
	root.Flags().SetInterspersed(false)
	root.Flags().BoolVar(&makeLinks, "make-symlinks", false,
		"link each program's name to this binary, in the folder that follows (default: the current one)")
	versionLine := p.Name + " " + p.Version + "\n"
	root.SetVersionTemplate("{{.Name}} {{.Version}}\n")
	root.AddGroup(&cobra.Group{ID: "programs", Title: "Programs:"})
	for _, c := range p.Commands {
		summary := c.Summary
		for _, alias := range c.Aliases {
			summary += " (also: " + alias + ")"
		}
		// These are here for help and completion: choose has taken every real call.
		root.AddCommand(&cobra.Command{
			Use: c.Name, Aliases: c.Aliases, Short: summary, GroupID: "programs", DisableFlagParsing: true,
			RunE: func(*cobra.Command, []string) error {
				return cliutil.WrongUsage(fmt.Errorf("put %s first, before any flag", c.Name))
			},
		})
	}
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print the version", Example: "  " + p.Name + " version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) { fmt.Fprint(cmd.OutOrStdout(), versionLine) },
	})
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if strings.Contains(err.Error(), `"--make-symlinks" flag`) {
			return errors.New("write the folder after a space: --make-symlinks DIR")
		}
		return err
	})
	root.ValidArgsFunction = func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		if makeLinks {
			return nil, cobra.ShellCompDirectiveFilterDirs
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return root
}

func (p Program) linkSelf(stdout io.Writer, dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	made, err := p.makeLinks(self, dir)
	for _, name := range made {
		fmt.Fprintln(stdout, filepath.Join(dir, name))
	}
	return err
}
