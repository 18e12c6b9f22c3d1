package reset

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
)

// Command returns `hyperkube node reset`.
func Command() *cobra.Command {
	var yes, force bool
	cmd := &cobra.Command{
		Use:   "reset",
		Short: "Stop everything, and remove this node's cluster data",
		Long: "Removes the node's pods, credentials and generated files, and the embedded etcd's data. The release\n" +
			"and your own files stay; the kube-env is kept as " + KeptKubeEnv + ".\n" +
			"Backups and the data of volumes stay too, and it names them at its end.\n" +
			"One of several control planes first leaves etcd, and refuses if that would cost the quorum.",
		Example: "  hyperkube node reset\n  hyperkube node reset --yes",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := cmdutil.NeedRunningMachine(cmd); err != nil {
				return err
			}
			m := cmdutil.Live(cmd)
			slot, err := installed.InUse(m)
			if err != nil {
				return err
			}
			data, err := admit(cmd, m, slot.Release, force)
			if err != nil {
				return err
			}
			if !yes {
				if err := confirm(cmd, data); err != nil {
					return err
				}
			}
			if err = Run(cmd.Context(), m, slot.Release, force); err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), "the node is reset, and sets itself up again when it gets a kube-env")
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&force, "force", false, "wipe a control plane that cannot be taken out of etcd, or a node whose disk is not mounted")
	return cmd
}

// admit makes a refusal come before the question, and before set-up is stopped. It returns the data that would be lost.
func admit(cmd *cobra.Command, m *machine.Machine, release *releaseinfo.Release, force bool) ([]string, error) {
	departure := members.ObserveDeparture(cmd.Context(), m)
	if _, err := departure.Plan(force); err != nil {
		return nil, err
	}
	if departure.Survives() {
		cmd.PrintErrln("This control plane leaves its cluster, whose data stays with the others.")
		return nil, nil
	}
	return Data(cmd.Context(), m, release)
}

func confirm(cmd *cobra.Command, data []string) error {
	cmd.PrintErrln("This removes every pod on this node, with its emptyDir volumes, and the node's certificates and keys.")
	if len(data) > 0 {
		cmd.PrintErrln("It also removes the CLUSTER'S DATA:", strings.Join(data, ", "))
	}
	return cmdutil.AskToGoOn(cmd, errors.New("nothing was removed; answer yes, or pass --yes"))
}
