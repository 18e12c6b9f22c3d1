// Package token is `node token`.
package token

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/auth/rotation"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

const maxTokenLife = 365 * 24 * time.Hour

// Command returns `hyperkube node token`.
func Command(configure Configure) *cobra.Command {
	var life time.Duration
	var controlPlane bool
	var allow []string
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Print a new KUBE_JOIN_TOKEN for workers, or for control planes",
		Long: "The token lets its holder add nodes until it expires, and lets them verify this cluster's CA.\n" +
			"One for control planes also decrypts the cluster's keys. The first of those restarts this node's etcd.",
		Example: "  echo \"KUBE_JOIN_TOKEN: $(hyperkube node token --ttl 1h)\" >>worker-kube-env\n  hyperkube node token --control-plane",
		Args:    cobra.NoArgs,
	}
	asJSON := cliutil.JSONFlag(cmd)
	cmd.Flags().DurationVar(&life, "ttl", 24*time.Hour, "how long the token lasts; 2h with --control-plane")
	cmd.Flags().BoolVar(&controlPlane, "control-plane", false, "make a token with which control planes join")
	cmd.Flags().StringSliceVar(&allow, "allow", nil, "lift the ban on the name of a removed node, so that a machine may join under it")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if controlPlane && !cmd.Flags().Changed("ttl") {
			life = controlPlaneTokenLife
		}
		if life <= 0 || life > maxTokenLife {
			return cliutil.WrongUsage(errors.New("--ttl must be above zero and at most a year"))
		}
		for i, name := range allow {
			if allow[i] = strings.ToLower(strings.TrimSpace(name)); len(validation.IsDNS1123Subdomain(allow[i])) > 0 {
				return cliutil.WrongUsage(fmt.Errorf("--allow: %.80q is not a node's name", name))
			}
		}
		if err := cmdutil.NeedRoot(cmd); err != nil {
			return err
		}
		m := cmdutil.Live(cmd)
		node, err := state.Read(m)
		if err != nil {
			return err
		}
		if err := checkNoRotation(cmd.Context(), m, controlPlane); err != nil {
			return err
		}
		issue, joins := issueToken, "a worker joins with"
		if controlPlane {
			if err := openToPeers(cmd, m, node, configure); err != nil {
				return err
			}
			issue, joins = issueControlPlaneToken, "a control plane joins with KUBERNETES_MASTER: true,"
		}
		expires := m.Clock.Now().Add(life).UTC().Truncate(time.Second)
		token, err := issue(cmd.Context(), m, node, expires)
		if err != nil {
			return err
		}
		if err := allowNodes(cmd.Context(), m, allow); err != nil {
			return err
		}
		if *asJSON {
			return cliutil.PrintJSON(cmd, struct {
				Token   string    `json:"token"`
				Server  string    `json:"server"`
				Expires time.Time `json:"expires"`
			}{token.Text(), node.APIServer, expires})
		}
		cmdutil.Notef(cmd)("Until %s %s KUBERNETES_MASTER_NAME: %s and this KUBE_JOIN_TOKEN:", expires.Format(time.RFC3339), joins, node.APIServer)
		fmt.Fprintln(cmd.OutOrStdout(), token.Text())
		return nil
	}
	return cmd
}

// checkNoRotation refuses a token that would name the old CA, or hold the old keys.
func checkNoRotation(ctx context.Context, m *machine.Machine, controlPlane bool) error {
	var r *rotation.Rotation
	err := kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) (err error) {
		r, err = machine.Ask(ctx, func(ctx context.Context) (*rotation.Rotation, error) { return rotation.Read(ctx, admin) })
		return err
	})
	switch {
	case r.UnderWay() && (controlPlane || r.Has(rotation.CA)):
		return r.Busy()
	case err != nil && rotation.IsMidway(m):
		return fmt.Errorf("a rotation is under way; wait for it with `hyperkube node rotate`: %w", err)
	}
	// Any other failure comes again when the token is made, with its remedy.
	return nil
}

func allowNodes(ctx context.Context, m *machine.Machine, names []string) error {
	for _, name := range names {
		err := kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error {
			return machine.Briefly(ctx, func(ctx context.Context) error {
				policy := join.DenyPolicy(name)
				return kube.Of[admissionv1.ValidatingAdmissionPolicy](admin, "").Delete(ctx, policy.Name, metav1.DeleteOptions{})
			})
		})
		switch {
		case apierrors.IsNotFound(err):
			m.Notef("warning: the name %s is not banned; `kubectl get validatingadmissionpolicies` shows those that are", name)
		case err != nil:
			return fmt.Errorf("lifting the ban on %s: %w", name, err)
		default:
			m.Notef("%s may join again. So may the machine that had that name, unless it was reset or wiped.", name)
		}
	}
	return nil
}

func issueToken(ctx context.Context, m *machine.Machine, node *state.Node, expires time.Time) (token join.Token, err error) {
	kubeconfig := pki.AdminKubeconfig(m)
	if !m.Exists(kubeconfig) {
		return token, errors.New("this node has no " + component.AdminKubeconfig + "; run this on a control-plane node")
	}
	ca, err := m.ReadFile(component.CAFile)
	if err != nil {
		return token, err
	}
	byKubeadm := desired.ProfileOf(node).ByKubeadm
	err = kube.As(m, kubeconfig, func(admin *kube.Client) (err error) {
		token, err = machine.Ask(ctx, func(ctx context.Context) (join.Token, error) { return join.Issue(ctx, admin, ca, expires, byKubeadm) })
		if err != nil {
			return fmt.Errorf("%w; see `hyperkube node status`", err)
		}
		return nil
	})
	return token, err
}
