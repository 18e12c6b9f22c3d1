// Package volumes is `hyperkube node volumes`, by which a control plane has a node send or take its volumes.
package volumes

import (
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/product/volumecopy"
)

// Command returns `hyperkube node volumes`.
func Command() *cobra.Command {
	return &cobra.Command{
		Use:     volumecopy.Verb,
		Short:   "Send or take this node's volumes, as a backup or a restore asks",
		Example: "  hyperkube node volumes <request",
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := cmdutil.NeedRoot(cmd); err != nil {
				return err
			}
			// When the control plane goes away, resume the pods and tidy up before the exit.
			signal.Ignore(syscall.SIGPIPE)
			return volumecopy.Serve(cmd.Context(), cmdutil.Live(cmd), cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
}
