package reset

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/release/installed"
)

// UninstallCommand returns `hyperkube node uninstall`.
func UninstallCommand() *cobra.Command {
	var yes bool
	var u Uninstall
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Reset the node, and remove hyperkube from this machine",
		Long: "Does what `reset` does, and then removes the releases, their images, the trusted keys, and set-up's changes to\n" +
			"the host's runtime. Volumes, backups and the kube-env stay unless --purge is given, and it names them at its end.\n" +
			"If it is interrupted, run it again.",
		Example: "  hyperkube node uninstall\n  hyperkube node uninstall --yes --purge",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := cmdutil.NeedRunningMachine(cmd); err != nil {
				return err
			}
			m := cmdutil.Live(cmd)
			var data []string
			slot, err := installed.InUse(m)
			if err == nil {
				data, err = admit(cmd, m, slot.Release, u.Force)
			}
			if err != nil && !errors.Is(err, installed.ErrEmpty) {
				return err
			}
			if !yes {
				cmd.PrintErrln("This removes hyperkube and its images from this machine.")
				if u.Purge {
					cmd.PrintErrln("With --purge it also removes THE VOLUMES AND THE BACKUPS:")
					for _, name := range purged(m, locate(m, slot)) {
						cmd.PrintErrln("  " + name)
					}
				}
				if err := confirm(cmd, data); err != nil {
					return err
				}
			}
			result, err := u.Run(cmd.Context(), m)
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), result)
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&u.Purge, "purge", false, "also remove the volumes, this node's backups, the kube-env and the site's files")
	cmd.Flags().BoolVar(&u.Force, "force", false, "as for reset; also leave the images in a runtime that does not answer")
	return cmd
}
