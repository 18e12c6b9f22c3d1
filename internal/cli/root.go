// Package cli is hyperpack's command line. Only this layer reads the environment or the clock, or prints.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"hyperpack/internal/suggest"
	"hyperpack/release"
)

// failure marks an error in doing what was asked. Every other error is wrong usage.
type failure struct{ error }

// usageError is wrong usage that only a command's own code can see.
type usageError struct{ error }

// Main runs hyperpack, and returns its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	cmd, err := newRoot().ExecuteContextC(ctx)
	var failed failure
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		cmd.PrintErrln("hyperpack: interrupted; run the same command to carry on")
		return 1
	case errors.As(err, &failed):
		cmd.PrintErrf("hyperpack: %v\n", err)
		if errors.Is(failed.error, syscall.ENOSPC) {
			cmd.PrintErrln("Free some disk space, for instance with `hyperpack cache prune --all`, and run it again.")
		}
		return 1
	}
	cmd.PrintErrf("hyperpack: %v\nRun '%s --help' for usage.\n", err, cmd.CommandPath())
	return 2
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "hyperpack",
		Short: "Build hyperkube, and pack it into images, tarballs and OS packages",
		Long: "hyperpack compiles Kubernetes into one binary, hyperkube, and packs it into images,\n" +
			"tarballs, units, manifests and OS packages. It needs no daemon and no root.",
		Example:       "  hyperpack build\n  hyperpack init && hyperpack build -o dist",
		Version:       version(),
		SilenceErrors: true, SilenceUsage: true,
	}
	root.SetVersionTemplate("hyperpack {{.Version}}\n")
	root.AddCommand(
		newBuildCommand(), newInitCommand(), newLockCommand(), newCacheCommand(), newVersionCommand(),
		newRenderCommand(), newImportFlagsCommand(),
	)
	root.AddCommand(releaseCommands()...)
	addCompletion(root)
	classifyErrors(root)
	return root
}

// classifyErrors tells a command's own errors from those that cobra finds in the command line.
func classifyErrors(cmd *cobra.Command) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			err := run(cmd, args)
			if err == nil || errors.As(err, &usageError{}) || errors.As(err, &release.UsageError{}) {
				return err
			}
			return failure{err}
		}
	} else if cmd.HasSubCommands() {
		// Left alone, cobra answers a missing or mistyped subcommand with help and status 0.
		cmd.Args, cmd.RunE = cobra.ArbitraryArgs, needSubcommand
		cmd.Flags().SetInterspersed(false)
	}
	for _, child := range cmd.Commands() {
		classifyErrors(child)
	}
}

func needSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		cmd.SetOut(cmd.ErrOrStderr())
		return errors.Join(cmd.Help(), errors.New("name a command"))
	}
	var known []string
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() {
			known = append(known, child.Name())
		}
	}
	return fmt.Errorf("unknown command %q; %s", args[0], suggest.Hint(args[0], known))
}

// jsonFlag adds --json to a command that reports.
func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print the result as JSON")
}

func printJSON(cmd *cobra.Command, result any) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}
