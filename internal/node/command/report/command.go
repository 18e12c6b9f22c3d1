package report

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/condition"
	"hyperpack/internal/node/machine"
)

// Command returns `hyperkube node report`. It is given the function behind `node status`.
func Command[Status any](status func(context.Context, *machine.Machine) (Status, error)) *cobra.Command {
	return &cobra.Command{
		Use:   "report [FILE]",
		Short: "Gather logs and findings for support, with no secret",
		Long: "Writes a gzipped tar of status, check, the node's settings and the end of each server's log.\n" +
			"On a control plane it adds the product's objects, events and last log lines.\n" +
			"It has the node's names and addresses, and no key, token, password, Secret or site's value.",
		Example: "  hyperkube node report /tmp/node1.tar.gz",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			if err := cmdutil.NeedRoot(cmd); err != nil {
				return err
			}
			ctx, m := cmd.Context(), cmdutil.Live(cmd)
			name := append(arguments, "hyperkube-report-"+m.Clock.Now().UTC().Format("20060102-150405")+".tar.gz")[0]
			if _, err := os.Lstat(name); err == nil {
				return errors.New(name + " exists; name another file")
			}
			file, err := renameio.NewPendingFile(name, renameio.WithTempDir(filepath.Dir(name)), renameio.WithStaticPermissions(0o600))
			if err != nil {
				return err
			}
			defer file.Cleanup() //nolint:errcheck // The write's own error is the one to report.
			findings := map[string]string{
				"status.json": jsonOrError(status(ctx, m)), "check.json": jsonOrError(condition.Judge(ctx, m, condition.Check)),
			}
			if err := Write(ctx, m, findings, file); err != nil {
				return err
			}
			if err := file.CloseAtomicallyReplace(); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), name)
			return nil
		},
	}
}

func jsonOrError(value any, err error) string {
	if err != nil {
		value = err.Error()
	}
	data, _ := json.MarshalIndent(value, "", "  ") // Both commands print the same values.
	return string(data) + "\n"
}
