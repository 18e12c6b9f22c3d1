package node

import (
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"hyperpack/internal/node/auth/approver"
	"hyperpack/internal/node/kube"
)

// approveCommand is for the pod that an earlier release's control plane may start on this node.
func approveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "approve",
		Short:   "Approve kubelets' requests for serving certificates",
		Example: "  kubectl -n kube-system logs deployment/hyperkube-approver",
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := rest.InClusterConfig()
			if err != nil {
				return err
			}
			kube.FollowAPIEndpoint(live(cmd), config)
			client, err := kube.New(live(cmd), config)
			if err == nil {
				approver.Run(cmd.Context(), live(cmd), client)
			}
			return err
		},
	}
}
