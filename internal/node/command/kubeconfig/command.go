// Package kubeconfig is `node kubeconfig`.
package kubeconfig

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/access"
	"hyperpack/internal/node/auth/kubeadm"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/auth/rotation"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

const maxLife = 365 * 24 * time.Hour

// Command returns `hyperkube node kubeconfig`.
func Command() *cobra.Command {
	var user pki.User
	var server, revoked string
	var listing, irrevocable bool
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print a kubeconfig with a new certificate, or revoke one",
		Long: "Without --user it is the administrator's. Any other user has only the rights that you bind to it or its groups.\n" +
			"Each kubeconfig gets an ID, by which --revoke takes its rights away.",
		Example: "  (umask 077; hyperkube node kubeconfig --user ada --group developers --ttl 720h >ada.conf)\n" +
			"  hyperkube node kubeconfig --list\n  hyperkube node kubeconfig --revoke ID",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if user.Life <= 0 || user.Life > maxLife {
				return cliutil.WrongUsage(errors.New("--ttl must be above zero and at most a year"))
			}
			if u, err := url.Parse(server); cmd.Flags().Changed("server") && (err != nil || u.Scheme != "https" || u.Host == "") {
				return cliutil.WrongUsage(errors.New("--server must be a URL such as https://api.example.com:6443"))
			}
			// An unset shell variable must not make an administrator.
			if user.Name == "" && (cmd.Flags().Changed("user") || cmd.Flags().Changed("group")) {
				return cliutil.WrongUsage(errors.New("--user is empty"))
			}
			if strings.HasPrefix(user.Name, "system:serviceaccount:") && !irrevocable {
				return cliutil.WrongUsage(errors.New("for a ServiceAccount use `kubectl create token`, or add --irrevocable"))
			}
			if slices.Contains(user.Groups, "") {
				return cliutil.WrongUsage(errors.New("--group is empty"))
			}
			if err := cmdutil.NeedRoot(cmd); err != nil {
				return err
			}
			m := cmdutil.Live(cmd)
			switch {
			case !m.Exists(component.PKIDir + "/ca.key"):
				return errors.New("this node does not hold the cluster's CA key; run this on a control-plane node")
			case listing:
				return list(cmd, m)
			case cmd.Flags().Changed("revoke"):
				return revoke(cmd, m, revoked)
			}
			return printKubeconfig(cmd, m, user, server, irrevocable)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&user.Name, "user", "", "the user's `NAME` (default: the administrator)")
	flags.StringArrayVar(&user.Groups, "group", nil, "a `GROUP` of the user; may be repeated")
	flags.StringVar(&server, "server", "", "the API server's `URL` (default: the one that workers use)")
	flags.DurationVar(&user.Life, "ttl", 30*24*time.Hour, "how long the certificate lasts")
	flags.BoolVar(&irrevocable, "irrevocable", false, "put the rights in the certificate, for a client that cannot impersonate; it needs no API server")
	flags.BoolVar(&listing, "list", false, "list the kubeconfigs that can be revoked")
	flags.StringVar(&revoked, "revoke", "", "revoke the kubeconfig with this `ID`")
	for _, name := range []string{"user", "group", "server", "ttl", "irrevocable"} {
		cmd.MarkFlagsMutuallyExclusive("list", "revoke", name)
	}
	return cmd
}

func printKubeconfig(cmd *cobra.Command, m *machine.Machine, user pki.User, server string, irrevocable bool) error {
	slot, err := installed.InUse(m)
	if err != nil {
		return err
	}
	env, err := desired.AppliedEnv(m, slot)
	if err != nil {
		return err
	}
	plan, err := desired.Plan(cmd.Context(), m, slot, env)
	if err != nil {
		return err
	}
	grant := access.New(user.Name, user.Groups, m.Clock.Now().Add(user.Life), pki.SignerID(m))
	holder := grant.Holder()
	if irrevocable && user.Name == "" {
		holder.Groups = []string{pki.AdminGroup}
	} else if irrevocable {
		holder = user
	}
	holder.Life = user.Life
	text, err := holder.Issue(cmd.Context(), m, kubeadm.Config{Release: slot.Release, Plan: plan},
		cmp.Or(server, "https://"+plan.APIServer()))
	if err == nil && !irrevocable {
		text, err = grantRights(cmd.Context(), m, grant, text)
	}
	if err != nil {
		return err
	}
	if own, _ := state.RotationFile.Read(m); own.Stage == string(rotation.Trust) && pki.HasSeveralCAs(m) {
		m.Notef("warning: the CA is being rotated, and this kubeconfig will stop working when that ends")
	}
	_, err = cmd.OutOrStdout().Write(text)
	return err
}
