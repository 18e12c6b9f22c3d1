// Package cli is hyperpack's command line. Only this layer reads the environment or the clock, or prints.
package cli

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/release"
)

// Main runs hyperpack, and returns its exit status.
func Main() int {
	ctx := cliutil.Interruptible()
	return cliutil.Run(ctx, newRoot(), func(err error) error {
		switch {
		case ctx.Err() != nil:
			return errors.New("interrupted; run the same command to carry on")
		case errors.As(err, &release.UsageError{}):
			return cliutil.WrongUsage(err)
		case errors.Is(err, syscall.ENOSPC):
			return fmt.Errorf("%w; free some disk space, for instance with `hyperpack cache prune --all`, and run it again", err)
		}
		return err
	})
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "hyperpack",
		Short: "Build hyperkube, and pack it into images, tarballs and OS packages",
		Long: "hyperpack compiles Kubernetes into one binary, hyperkube, and packs it into images,\n" +
			"tarballs, units, manifests and OS packages. It needs no daemon and no root.",
		Example: "  hyperpack build\n  hyperpack init && hyperpack build -o dist",
		Version: version(),
	}
	root.SetVersionTemplate("hyperpack {{.Version}}\n")
	root.AddCommand(
		newBuildCommand(), newInitCommand(), newLockCommand(), newCacheCommand(), newVersionCommand(),
		newRenderCommand(), newImportFlagsCommand(),
	)
	root.AddCommand(releaseCommands()...)
	addCompletion(root)
	return root
}
