package node

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/command/restore"
	"hyperpack/internal/node/command/upgrade"
	"hyperpack/internal/node/etcd/backup"
)

func backupCommand() *cobra.Command {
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
				if target, err = backupPath(args[0]); err != nil {
					return err
				}
			}
			if err := needRoot(cmd); err != nil {
				return err
			}
			file, err := backup.Write(cmd.Context(), live(cmd), target)
			if file != "" {
				fmt.Fprintln(cmd.OutOrStdout(), file)
			}
			return err
		},
	}
}

// backupPath keeps a closing slash, which says that a folder is meant.
func backupPath(argument string) (string, error) {
	if argument == "" || argument == "-" {
		return "", cliutil.WrongUsage(errors.New("FILE must be a path; a backup does not go through a pipe"))
	}
	absolute, err := filepath.Abs(argument)
	if strings.HasSuffix(argument, "/") && absolute != "/" {
		absolute += "/"
	}
	return absolute, err
}

func restoreCommand() *cobra.Command {
	var request restore.Request
	var yes bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Bring the cluster back from a backup",
		Long: "Checks the whole file, sets the present data aside, and makes this machine the cluster's only control plane.\n" +
			"It works on a control plane of that cluster, also one without a quorum, and on a machine with only a release\n" +
			"installed. If it is cut short, run it again.",
		Example: "  hyperkube node restore cluster.tar.zst\n  hyperkube node restore --yes --env kube-env cluster.tar.zst",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if request.File, err = backupPath(args[0]); err != nil {
				return err
			}
			if err := needRunningMachine(cmd); err != nil {
				return err
			}
			if request.EnvName != "" {
				if request.EnvText, err = kubeenv.ReadFile(request.EnvName); err != nil {
					return err
				}
			}
			request.Log = cmd.ErrOrStderr()
			request.Confirm = func(lines []string) error {
				if cmd.PrintErrln(strings.Join(lines, "\n")); yes {
					return nil
				}
				return askToGoOn(cmd, errors.New("answer yes, or pass --yes"))
			}
			lines, err := restore.Run(cmd.Context(), live(cmd), request)
			for _, line := range lines {
				fmt.Fprintln(cmd.OutOrStdout(), line)
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().StringVar(&request.EnvName, "env", "",
		"use the kube-env in `FILE` (default: this node's if it is set up, else the backup's)")
	cmd.Flags().DurationVar(&request.Timeout, "timeout", upgrade.DefaultTimeout, "how long set-up may go without progress")
	return cmd
}
