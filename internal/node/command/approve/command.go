// Package approve runs the approver of certificates in a pod, for a cluster whose Deployment still asks for it.
package approve

import (
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"hyperpack/internal/node/auth/approver"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/kube"
)

// Command is for the pod that an earlier release's control plane may start on this node.
func Command() *cobra.Command {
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
			kube.FollowAPIEndpoint(cmdutil.Live(cmd), config)
			client, err := kube.New(cmdutil.Live(cmd), config)
			if err == nil {
				approver.Run(cmd.Context(), cmdutil.Live(cmd), client)
			}
			return err
		},
	}
}
