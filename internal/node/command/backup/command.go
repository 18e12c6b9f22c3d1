// Package backup is `node backup`.
package backup

import (
	"fmt"

	"github.com/spf13/cobra"

	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/etcd/backup"
)

// Command returns `hyperkube node backup`.
func Command() *cobra.Command {
	return &cobra.Command{
		Use:   "backup [FILE]",
		Short: "Save the cluster in one file, while it runs",
		Long: "Writes etcd's data, the cluster's keys, the kube-env and your own files for the servers, and prints the path.\n" +
			"Whoever reads the file owns the cluster. FILE may be a folder. Without it, the backup goes to KUBE_BACKUP_DIR,\n" +
			"where the newest KUBE_BACKUP_KEEP stay.",
		Example: "  hyperkube node backup\n  hyperkube node backup /mnt/safe/cluster.tar.zst",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var target string
			if len(args) > 0 {
				if target, err = cmdutil.BackupPath(args[0]); err != nil {
					return err
				}
			}
			if err := cmdutil.NeedRoot(cmd); err != nil {
				return err
			}
			file, err := backup.Write(cmd.Context(), cmdutil.Live(cmd), target)
			if file != "" {
				fmt.Fprintln(cmd.OutOrStdout(), file)
			}
			return err
		},
	}
}
