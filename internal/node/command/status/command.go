package status

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/condition"
)

// Command returns `hyperkube node status`.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show the release, how set-up went, and each component's health",
		Long:    "The exit status is 1 unless the node is set up and every part of it is healthy.",
		Example: "  hyperkube node status --json",
		Args:    cobra.NoArgs,
	}
	asJSON := cliutil.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := cmdutil.NeedRoot(cmd); err != nil {
			return err
		}
		s, err := Read(cmd.Context(), cmdutil.Live(cmd))
		if err != nil {
			return err
		}
		if *asJSON {
			err = cliutil.PrintJSON(cmd, s)
		} else {
			err = s.Print(cmd.OutOrStdout())
		}
		if err == nil && s.Cause != nil {
			return fmt.Errorf("the node is not healthy: %w", condition.Findings{*s.Cause}.Err())
		} else if err == nil && !s.Healthy {
			return errors.New("the node is not healthy; see `hyperkube node check` and `journalctl -u hyperkube-configure`")
		}
		return err
	}
	return cmd
}
