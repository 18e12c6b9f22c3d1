// Package backup is `node backup`.
package backup

import (
	"fmt"

	"github.com/spf13/cobra"

	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/product/volumecopy"
)

// Command returns `hyperkube node backup`.
func Command() *cobra.Command {
	var withVolumes, pause bool
	cmd := &cobra.Command{
		Use:   "backup [FILE]",
		Short: "Save the cluster in one file, while it runs",
		Long: "Writes etcd's data, the cluster's keys, the kube-env, your own files for the servers and every node's volumes.\n" +
			"It reads the file back, and prints the path. Whoever reads the file owns the cluster, unless it is encrypted to\n" +
			"KUBE_BACKUP_RECIPIENTS. FILE may be a folder. Without it, the backup goes to KUBE_BACKUP_DIR, where the newest\n" +
			"KUBE_BACKUP_KEEP stay.",
		Example: "  hyperkube node backup\n  hyperkube node backup --pause /mnt/safe/cluster.tar.zst",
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
			m := cmdutil.Live(cmd)
			if !cmd.Flags().Changed("volumes") {
				// Writing reports settings that cannot be read.
				settings, _ := backup.ReadSettings(m)
				withVolumes = !settings.NoVolumes
			}
			var source backup.VolumeSource
			if withVolumes {
				source = &volumecopy.Source{Pause: pause}
			}
			file, err := backup.WriteWithVolumes(cmd.Context(), m, target, source)
			if file != "" {
				fmt.Fprintln(cmd.OutOrStdout(), file)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&withVolumes, "volumes", false, "whether to hold the built-in storage's volumes (default: KUBE_BACKUP_VOLUMES)")
	cmd.Flags().BoolVar(&pause, "pause", false, "pause each pod while its volumes are copied, so that a database there is consistent")
	return cmd
}
