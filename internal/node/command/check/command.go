// Package check is `hyperkube node check`: it prints the finding of every condition.
package check

import (
	"fmt"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/condition"
)

// Command returns `hyperkube node check`.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "check",
		Short:   "Look for what would keep this machine from being a node",
		Long:    "Leaves the node as it was. Each finding comes with its remedy, and the exit status is 1 if any is a failure.",
		Example: "  hyperkube node check",
		Args:    cobra.NoArgs,
	}
	asJSON := cliutil.JSONFlag(cmd)
	thorough := cmd.Flags().Bool("thorough", false, "on a control plane, also make a real volume and remove it again")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := cmdutil.NeedRoot(cmd); err != nil {
			return err
		}
		node, err := condition.Observe(cmd.Context(), cmdutil.Live(cmd))
		if err != nil {
			return err
		}
		node.Thorough = *thorough
		return printFindings(cmd, node.Judge(cmd.Context(), condition.Check), *asJSON)
	}
	return cmd
}

func printFindings(cmd *cobra.Command, findings condition.Findings, asJSON bool) error {
	if asJSON {
		if err := cliutil.PrintJSON(cmd, findings); err != nil {
			return err
		}
	} else {
		for _, finding := range findings {
			fmt.Fprintf(cmd.OutOrStdout(), "%-4s  %-14s  %s\n", finding.Level, finding.Check, finding.Detail)
			if finding.Remedy != "" {
				fmt.Fprintf(cmd.OutOrStdout(), "%22sRemedy: %s\n", "", finding.Remedy)
			}
		}
	}
	if failures := findings.Failures(); len(failures) > 0 {
		return fmt.Errorf("%d of %d checks failed", len(failures), len(findings))
	}
	return nil
}
