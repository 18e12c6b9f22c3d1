// Package charts is `hyperkube node charts`, by which a rollout has a release apply its own charts.
package charts

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/product/charts"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/product/volumecopy"
	"hyperpack/internal/node/release/installed"
)

// Command returns `hyperkube node charts`.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "charts",
		Short:   "Apply and judge the product's charts, as a rollout does",
		Example: "  hyperkube node charts check",
		Hidden:  true,
	}
	cmd.AddCommand(applyCommand(), undoCommand(), checkCommand(), postRenderCommand())
	return cmd
}

func timeoutFlag(cmd *cobra.Command, timeout *time.Duration) {
	cmd.Flags().DurationVar(timeout, "timeout", cmdutil.DefaultTimeout, "how long a wait may go without progress")
}

func applyCommand() *cobra.Command {
	var files []string
	var releaseDir string
	var restoreVolumes bool
	request := charts.Request{Caller: charts.Rollout}
	cmd := &cobra.Command{
		Use:     "apply",
		Short:   "Apply the charts of the release in use, whatever the other nodes run, and take them back if they fail",
		Example: "  hyperkube node charts apply --values shop=site.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			m := cmdutil.Live(cmd)
			if request.Values, err = values.ReadFlags(files); err != nil {
				return err
			}
			if request.Slot, err = installed.InUse(m); err != nil {
				return err
			}
			if releaseDir != "" {
				request.InUse, request.Slot = request.Slot.Release, &installed.Slot{Dir: releaseDir, Binary: filepath.Join(releaseDir, "hyperkube")}
				if request.Slot.Release, err = releaseinfo.Read(releaseDir); err != nil {
					return err
				}
			}
			if restoreVolumes {
				request.RestoreData = func(ctx context.Context) error { return volumecopy.FinishHeld(ctx, m) }
			}
			return charts.Apply(cmd.Context(), m, request)
		},
	}
	cmd.Flags().StringArrayVar(&files, "values", nil, values.FlagUsage)
	cmd.Flags().StringVar(&releaseDir, "release-dir", "", "apply the charts of the release in `DIR`, and not again those of the release in use")
	cmd.Flags().BoolVar(&restoreVolumes, "restore-volumes", false, "put the volumes in place that the rollout holds, before the verdict")
	timeoutFlag(cmd, &request.Timeout)
	return cmd
}

func undoCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:     "undo",
		Short:   "Take back a change to the charts that was interrupted",
		Example: "  hyperkube node charts undo",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return charts.Undo(cmd.Context(), cmdutil.Live(cmd), timeout)
		},
	}
	timeoutFlag(cmd, &timeout)
	return cmd
}

func checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "check",
		Short:   "Fail if the product does not work now",
		Example: "  hyperkube node charts check",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := charts.Observe(cmd.Context(), cmdutil.Live(cmd))
			if err == nil && status.Problem != "" {
				return errors.New(status.Problem)
			}
			return err
		},
	}
}

func postRenderCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "post-render RELEASE-DIR CHART",
		Short:   "Change a chart's manifests on their way from Helm to the cluster",
		Example: "  hyperkube node charts post-render /usr/lib/hyperkube shop <manifests.yaml",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			release, err := releaseinfo.Read(args[0])
			if err != nil {
				return err
			}
			return charts.PostRender(release, args[1], cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
}
