// Package mounts waits for the mounts of a node's folders.
package mounts

import (
	"github.com/spf13/cobra"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/mounts"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// Command is for installtree.MountsUnit and installtree.RuntimeMountsUnit.
func Command() *cobra.Command {
	var onlyRuntime bool
	cmd := &cobra.Command{
		Use:     installtree.MountsCommand,
		Short:   "Wait for the mounts that hold the node's folders",
		Example: "  systemctl status " + installtree.MountsUnit,
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, m := cmd.Context(), cmdutil.Live(cmd)
			err := mounts.Await(ctx, m, onlyRuntime, func(reason error) {
				m.Notef("waiting: %v", reason)
				// Set-up is held back, so `status` and the login message would not say why.
				if slot, err := installed.InUse(m); err == nil && !onlyRuntime {
					_ = state.Outcome{Phase: state.Failed, Message: reason.Error()}.Publish(m, slot.Release.VersionAndProduct())
				}
			})
			if err != nil || onlyRuntime {
				return err
			}
			// A path unit does not notice a kube-env that came with a mount.
			if mounts.Locate(m, state.Folder{Path: component.KubeEnvFile})[0].Mount == "" {
				return nil
			}
			return m.Units.Do(ctx, "try-restart", "--no-block", installtree.StartUnit)
		},
	}
	cmd.Flags().BoolVar(&onlyRuntime, "runtime", false, "wait only for the container runtime's folder")
	return cmd
}
