// Package cliutil is what this project's command lines share: exit statuses, suggestions and --json.
package cliutil

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/suggest"
)

// usageError is wrong usage that only a command's own code can see.
type usageError struct{ error }

// WrongUsage marks an error as a fault in the command line.
func WrongUsage(err error) error { return usageError{err} }

// Interruptible returns a context that the first signal cancels. A second ends the process at once.
func Interruptible() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop)
	return ctx
}

// Run executes root, prints any error, and returns the exit status: 0, 1 for a failure, or 2 for
// wrong usage. explain, unless nil, may first put another error in the place of a command's own.
func Run(ctx context.Context, root *cobra.Command, explain func(error) error) int {
	root.SilenceErrors, root.SilenceUsage = true, true
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	// Whatever fails before a command starts is wrong usage.
	started := false
	tighten(root, func() { started = true })
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if started && explain != nil {
		err = explain(err)
	}
	cmd.PrintErrf("%s: %v\n", root.DisplayName(), err)
	if started && !errors.As(err, &usageError{}) {
		return 1
	}
	cmd.PrintErrf("Run '%s --help' for usage.\n", cmd.CommandPath())
	return 2
}

// tighten makes a missing or mistyped subcommand an error, which cobra answers with help and status 0.
func tighten(cmd *cobra.Command, start func()) {
	if prepare := cmd.PreRunE; prepare != nil {
		cmd.PreRunE = noting(start, prepare)
	}
	switch {
	case cmd.RunE != nil:
		cmd.RunE = noting(start, cmd.RunE)
	case cmd.Name() == "help":
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			if topic, rest, _ := cmd.Root().Find(args); len(rest) > 0 && topic.HasSubCommands() {
				return NeedSubcommand(topic, rest)
			}
			return nil
		}
	case cmd.HasSubCommands():
		cmd.Args, cmd.RunE = cobra.ArbitraryArgs, NeedSubcommand
		// Flags after a mistyped name are that command's, and must not hide the suggestion.
		cmd.Flags().SetInterspersed(false)
	}
	for _, child := range cmd.Commands() {
		tighten(child, start)
	}
}

func noting(start func(), run func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		start()
		return run(cmd, args)
	}
}

// NeedSubcommand returns the error for args that name none of cmd's subcommands.
func NeedSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		cmd.SetOut(cmd.ErrOrStderr())
		return WrongUsage(errors.Join(cmd.Help(), errors.New("name a command")))
	}
	var known []string
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() {
			known = append(append(known, child.Name()), child.Aliases...)
		}
	}
	return WrongUsage(fmt.Errorf("unknown command %q; %s", args[0], suggest.Hint(args[0], known)))
}

// RefuseEmpty refuses each of these flags that was given no text. An unset shell variable must not turn a safeguard off.
func RefuseEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return WrongUsage(fmt.Errorf("--%s is empty", name))
		}
	}
	return nil
}

// JSONFlag adds --json to a command that reports.
func JSONFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print the result as JSON")
}

// PrintJSON prints a command's result.
func PrintJSON(cmd *cobra.Command, result any) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}
