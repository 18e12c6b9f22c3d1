package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/join"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/pki"
	"hyperpack/internal/node/record"
)

const maxTokenLife = 365 * 24 * time.Hour

func tokenCommand() *cobra.Command {
	var life time.Duration
	var controlPlane bool
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Print a new KUBE_JOIN_TOKEN for workers, or for control planes",
		Long: "The token lets its holder add nodes until it expires, and lets them verify this cluster's CA.\n" +
			"One for control planes also opens the cluster's keys. The first of those restarts this node's etcd.",
		Example: "  echo \"KUBE_JOIN_TOKEN: $(hyperkube node token --ttl 1h)\" >>worker-kube-env\n  hyperkube node token --control-plane",
		Args:    cobra.NoArgs,
	}
	asJSON := cliutil.JSONFlag(cmd)
	cmd.Flags().DurationVar(&life, "ttl", 24*time.Hour, "how long the token lasts; 2h with --control-plane")
	cmd.Flags().BoolVar(&controlPlane, "control-plane", false, "make a token with which control planes join")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if controlPlane && !cmd.Flags().Changed("ttl") {
			life = controlPlaneTokenLife
		}
		if life <= 0 || life > maxTokenLife {
			return cliutil.WrongUsage(errors.New("--ttl must be above zero and at most a year"))
		}
		if err := needRoot(cmd); err != nil {
			return err
		}
		m := live(cmd)
		node, err := record.Read(m)
		if err != nil {
			return err
		}
		issue, joins := issueToken, "a worker joins with"
		if controlPlane {
			if err := openToPeers(cmd, m, node); err != nil {
				return err
			}
			issue, joins = issueControlPlaneToken, "a control plane joins with KUBERNETES_MASTER: true,"
		}
		expires := m.Clock.Now().Add(life).UTC().Truncate(time.Second)
		token, err := issue(cmd.Context(), m, expires)
		if err != nil {
			return err
		}
		if *asJSON {
			return cliutil.PrintJSON(cmd, struct {
				Token   string    `json:"token"`
				Server  string    `json:"server"`
				Expires time.Time `json:"expires"`
			}{token.Text(), node.APIServer, expires})
		}
		notef(cmd)("Until %s %s KUBERNETES_MASTER_NAME: %s and this KUBE_JOIN_TOKEN:", expires.Format(time.RFC3339), joins, node.APIServer)
		fmt.Fprintln(cmd.OutOrStdout(), token.Text())
		return nil
	}
	return cmd
}

func issueToken(ctx context.Context, m *machine.Machine, expires time.Time) (token join.Token, err error) {
	kubeconfig := pki.AdminKubeconfig(m)
	if !m.Exists(kubeconfig) {
		return token, errors.New("this node has no " + component.AdminKubeconfig + "; run this on a control-plane node")
	}
	ca, err := m.ReadFile(component.CAFile)
	if err != nil {
		return token, err
	}
	admin, err := kube.FromFile(m, kubeconfig)
	if err != nil {
		return token, err
	}
	defer admin.Close()
	err = machine.Briefly(ctx, func(ctx context.Context) error {
		token, err = join.Issue(ctx, admin, ca, expires)
		return err
	})
	if err != nil {
		return token, fmt.Errorf("%w; see `hyperkube node status`", err)
	}
	return token, nil
}
