package rollout

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/release/bundle"
)

// Command returns `hyperkube node rollout`.
func Command() *cobra.Command {
	var request Request
	var trust cmdutil.SourceFlags
	var work bool
	cmd := &cobra.Command{
		Use:   "rollout BUNDLE|URL...",
		Short: "Upgrade every node of the cluster, one at a time",
		Long: "Run it on a control-plane node, with a bundle for each architecture in the cluster. It takes a backup, and\n" +
			"installs the release on the control-plane nodes and then the workers, draining each for a new minor version.\n" +
			"It stops at the first node that fails, and goes on from there when run again. It needs no ssh and no\n" +
			"registry, and goes on if this terminal is lost: `systemctl stop hyperkube-rollout` stops it.",
		Example: "  hyperkube node rollout hyperkube-linux-amd64.tar.zst\n" +
			"  hyperkube node rollout https://example.com/v1.37.2/hyperkube-linux-amd64.tar.zst --key release.pub",
		Args: func(cmd *cobra.Command, arguments []string) error {
			if work {
				return cobra.NoArgs(cmd, arguments)
			}
			return cobra.MinimumNArgs(1)(cmd, arguments)
		},
		RunE: func(cmd *cobra.Command, locations []string) error {
			if !work {
				return startRollout(cmd, request, trust, locations)
			}
			result, err := Work(cmd.Context(), cmdutil.Live(cmd))
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), result)
			}
			return err
		},
	}
	trust.Add(cmd)
	flags := cmd.Flags()
	flags.DurationVar(&request.Timeout, "timeout", cmdutil.DefaultTimeout, "how long a node may make no progress before it goes back")
	flags.DurationVar(&request.DrainTimeout, "drain-timeout", 10*time.Minute, "how long a node's pods may take to leave it, and to be back")
	flags.StringSliceVar(&request.Skip, "skip", nil, "leave the node `NAME` as it is")
	flags.BoolVar(&work, WorkFlag, false, "be the rollout's unit")
	flags.Lookup(WorkFlag).Hidden = true
	return cmd
}

func startRollout(cmd *cobra.Command, request Request, trust cmdutil.SourceFlags, locations []string) error {
	ctx, m := cmd.Context(), cmdutil.Live(cmd)
	switch {
	case request.Timeout <= 0 || request.DrainTimeout <= 0:
		return cliutil.WrongUsage(errors.New("--timeout and --drain-timeout must be above zero"))
	case len(locations) > 1 && cmd.Flags().Changed("sha256"):
		return cliutil.WrongUsage(errors.New("--sha256 vouches for one bundle; for several, use --key"))
	}
	sources, err := trust.Sources(cmd, m, locations...)
	if err != nil {
		return err
	}
	if err := cmdutil.NeedRunningMachine(cmd); err != nil {
		return err
	}
	if err := Check(ctx, m); err != nil {
		return err
	}
	var bundles []bundle.Opened
	for _, source := range sources {
		verified, err := cmdutil.OpenBundle(cmd, source)
		if err != nil {
			return err
		}
		defer verified.File.Close()
		bundles = append(bundles, verified)
	}
	if request.Program, err = os.Executable(); err != nil {
		return err
	}
	if err := Start(ctx, m, request, bundles, sources[0].Keys); err != nil {
		return err
	}
	return Follow(ctx, m)
}
