package kubeconfig

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"hyperpack/internal/node/auth/access"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// grantRights stores a grant, and returns the kubeconfig that uses it. It also clears away those that have expired.
func grantRights(ctx context.Context, m *machine.Machine, grant access.Grant, kubeconfig []byte) ([]byte, error) {
	config, err := kube.DecodeKubeconfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	config.User, config.As, config.AsGroups = cmp.Or(grant.User, config.User), grant.User, grant.Groups
	if err := cmdutil.AsAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) error {
		if err := grant.Store(ctx, admin); err != nil {
			return err
		}
		// What is left over does no harm.
		grants, _ := access.List(ctx, admin)
		for _, g := range grants {
			if m.Clock.Now().After(g.Expires) {
				_ = g.Revoke(ctx, admin)
			}
		}
		return nil
	}); err != nil {
		return nil, fmt.Errorf("giving the kubeconfig its rights: %w; see `hyperkube node status`, or add --irrevocable", err)
	}
	m.Notef("To revoke this kubeconfig: hyperkube node kubeconfig --revoke %s", grant.ID)
	return config.Encode()
}

func list(cmd *cobra.Command, m *machine.Machine) error {
	return cmdutil.AsAdmin(cmd.Context(), m, func(ctx context.Context, admin *kube.Client) error {
		grants, err := access.List(ctx, admin)
		if err != nil {
			return err
		}
		table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "ID\tUSER\tEXPIRES\tGROUPS")
		for _, g := range grants {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", g.ID, cmp.Or(g.User, pki.AdminUser), g.Expires.Format(time.RFC3339), strings.Join(g.Groups, ","))
		}
		return table.Flush()
	})
}

func revoke(cmd *cobra.Command, m *machine.Machine, id string) error {
	return cmdutil.AsAdmin(cmd.Context(), m, func(ctx context.Context, admin *kube.Client) error {
		grants, err := access.List(ctx, admin)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(grants, func(g access.Grant) bool { return g.ID == strings.ToLower(strings.TrimSpace(id)) })
		if i < 0 {
			return fmt.Errorf("no kubeconfig has the ID %.40q; `hyperkube node kubeconfig --list` shows them. "+
				"Only `hyperkube node rotate ca` ends one that has no ID", id)
		}
		if err := grants[i].Revoke(ctx, admin); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "revoked the kubeconfig %s of %s\n", grants[i].ID, cmp.Or(grants[i].User, pki.AdminUser))
		return nil
	})
}
