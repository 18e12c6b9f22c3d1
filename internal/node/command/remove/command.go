// Package remove is `node remove`.
package remove

import (
	"fmt"

	"github.com/spf13/cobra"

	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/volumes"
)

// Command returns `hyperkube node remove`.
func Command() *cobra.Command {
	return &cobra.Command{
		Use:   "remove NAME",
		Short: "Take another node, dead or alive, out of the cluster",
		Long: "Run it on a control plane. It takes a control plane out of etcd unless that would cost the quorum, deletes\n" +
			"the Node, and keeps the machine from registering again. It does not drain: the node's pods are given up.",
		Example: "  kubectl drain node3 --ignore-daemonsets --delete-emptydir-data   # if it still runs\n  hyperkube node remove node3",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := cmdutil.NeedRoot(cmd); err != nil {
				return err
			}
			ctx, m := cmd.Context(), cmdutil.Live(cmd)
			held, err := m.WaitForLock(ctx, machine.NodeLock)
			if err != nil {
				return err
			}
			defer held.Close()
			removal, err := members.ObserveRemoval(ctx, m, args[0])
			if err != nil {
				return err
			}
			actions, err := removal.Plan()
			if err == nil {
				err = m.Apply(ctx, append(actions, volumes.NameStranded(removal.Name))...)
			}
			if err != nil {
				return err
			}
			if removal.IsControlPlane() {
				m.Notef("Its disk still holds the cluster's keys: wipe it, or run `hyperkube node reset` there and delete its backups.")
			}
			fmt.Fprintln(cmd.OutOrStdout(), removal.Name, "is out of the cluster")
			return nil
		},
	}
}
