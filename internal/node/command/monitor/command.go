package monitor

import (
	"errors"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/product/site"
	"hyperpack/internal/node/state"
)

// Command returns `hyperkube node monitor`.
func Command() *cobra.Command {
	policy := DefaultPolicy
	cmd := &cobra.Command{
		Use:   "monitor",
		Short: "Restart what hangs, and put back what set-up made",
		Long: "It also applies the manifests in " + site.AddonDir + ", and loads the archives in " + state.ImageDir + ".\n" +
			"Runs as hyperkube-monitor.service. To give that flags, set DAEMON_ARGS in /etc/default/hyperkube-monitor.",
		Example: "  hyperkube node monitor --interval 30s --failures 5",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if min(policy.Interval, policy.Timeout, policy.Grace, policy.MaxBackoff) <= 0 || policy.Failures < 1 {
				return cliutil.WrongUsage(errors.New("every duration, and --failures, must be above zero"))
			}
			if err := cmdutil.NeedRunningMachine(cmd); err != nil {
				return err
			}
			return supervise(cmd.Context(), cmdutil.Live(cmd), loops(policy))
		},
	}
	flags := cmd.Flags()
	flags.DurationVar(&policy.Interval, "interval", policy.Interval, "the time between probes")
	flags.DurationVar(&policy.Timeout, "timeout", policy.Timeout, "how long a probe may take")
	flags.DurationVar(&policy.Grace, "grace", policy.Grace, "how long to leave alone what has just started")
	flags.DurationVar(&policy.MaxBackoff, "max-backoff", policy.MaxBackoff, "the longest wait between restarts that do not help")
	flags.IntVar(&policy.Failures, "failures", policy.Failures, "how many probes in a row must fail")
	return cmd
}
