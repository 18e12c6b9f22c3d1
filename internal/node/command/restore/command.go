package restore

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/etcd/backup"
)

// Command returns `hyperkube node restore`.
func Command() *cobra.Command {
	var request Request
	var yes, keys, onlyVolumes bool
	var identities, claims []string
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Bring the cluster back from a backup",
		Long: "Checks the whole file, sets the present data aside, and makes this machine the cluster's only control plane.\n" +
			"It works on a control plane of that cluster, also one without a quorum, and on a machine with only a release\n" +
			"installed. Each volume goes to its node, at once or when a machine joins under that name. If it is cut short,\n" +
			"run it again.",
		Example: "  hyperkube node restore cluster.tar.zst\n  hyperkube node restore --yes --env kube-env cluster.tar.zst\n" +
			"  hyperkube node restore --identity key.txt cluster.tar.zst.age\n  hyperkube node restore --volumes --claim shop/orders cluster.tar.zst",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if request.File, err = cmdutil.BackupPath(args[0]); err != nil {
				return err
			}
			if len(claims) > 0 && !onlyVolumes {
				return cliutil.WrongUsage(errors.New("--claim goes with --volumes"))
			}
			if err := cmdutil.NeedRunningMachine(cmd); err != nil {
				return err
			}
			if request.Identities, err = backup.ReadIdentities(identities); err != nil {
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
				return cmdutil.AskToGoOn(cmd, errors.New("answer yes, or pass --yes"))
			}
			var lines []string
			switch {
			case keys:
				lines, err = Keys(cmd.Context(), cmdutil.Live(cmd), request.Source)
			case onlyVolumes:
				lines, err = Volumes(cmd.Context(), cmdutil.Live(cmd), request, claims)
			default:
				lines, err = Run(cmd.Context(), cmdutil.Live(cmd), request)
			}
			for _, line := range lines {
				fmt.Fprintln(cmd.OutOrStdout(), line)
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().StringVar(&request.EnvName, "env", "",
		"use the kube-env in `FILE` (default: this node's if it is set up, else the backup's)")
	cmd.Flags().BoolVar(&keys, "keys", false, "only put back the keys that this node has lost, and leave the cluster's data as it is")
	cmd.Flags().StringArrayVarP(&identities, "identity", "i", nil, "open an encrypted backup with age's secret key in `FILE`")
	cmd.Flags().BoolVar(&onlyVolumes, "volumes", false, "only put back the volumes, and leave the cluster's objects as they are")
	cmd.Flags().StringSliceVar(&claims, "claim", nil, "with --volumes, only that of the claim `NAMESPACE/NAME`")
	cmd.Flags().BoolVar(&request.KeepVolumes, "keep-volumes", false, "leave the volumes as they are, and put back only those that are missing")
	cmd.MarkFlagsMutuallyExclusive("keys", "volumes", "env")
	cmd.MarkFlagsMutuallyExclusive("keys", "volumes", "keep-volumes")
	cmd.Flags().DurationVar(&request.Timeout, "timeout", cmdutil.DefaultTimeout, "how long set-up may go without progress")
	return cmd
}
