package setup

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
)

// NetworkCommand is for installtree.NetworkUnit: in kubeadm mode, set-up ends before the node is registered.
func NetworkCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "network",
		Short:   "Wait for kubeadm to register the node, then set up its bridge and add-ons",
		Example: "  systemctl restart " + installtree.NetworkUnit,
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := finishAfterKubeadm(cmd.Context(), cmdutil.Live(cmd)); !errors.Is(cmd.Context().Err(), context.Canceled) {
				return err
			}
			return nil
		},
	}
}

func finishAfterKubeadm(ctx context.Context, m *machine.Machine) error {
	for !m.Exists(component.KubeletKubeconfig) {
		if err := m.Clock.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
	slot, err := installed.InUse(m)
	if err != nil {
		return err
	}
	s, err := fromApplied(ctx, m, slot, afterKubeadm)
	if err == nil {
		_, err = s.Finish(ctx)
	}
	return err
}
