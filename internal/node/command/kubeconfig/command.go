// Package kubeconfig is `node kubeconfig`.
package kubeconfig

import (
	"cmp"
	"errors"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/kubeadm"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/release/installed"
)

const maxLife = 365 * 24 * time.Hour

// Command returns `hyperkube node kubeconfig`.
func Command() *cobra.Command {
	var user pki.User
	var server string
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print a kubeconfig with a new certificate",
		Long: "Without --user it is the administrator's. Any other user has only the rights that you bind to it or its groups.\n" +
			"Kubernetes cannot revoke a certificate, so keep --ttl short.",
		Example: "  (umask 077; hyperkube node kubeconfig --user ada --group developers --ttl 720h >ada.conf)",
		Args:    cobra.NoArgs,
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
			} else if user.Name == "" {
				user.Name, user.Groups = pki.AdminUser, []string{pki.AdminGroup}
			}
			if err := cmdutil.NeedRoot(cmd); err != nil {
				return err
			}
			return printKubeconfig(cmd, user, server)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&user.Name, "user", "", "the user's `NAME` (default: the administrator)")
	flags.StringArrayVar(&user.Groups, "group", nil, "a `GROUP` of the user; may be repeated")
	flags.StringVar(&server, "server", "", "the API server's `URL` (default: the one that workers use)")
	flags.DurationVar(&user.Life, "ttl", 30*24*time.Hour, "how long the certificate lasts")
	return cmd
}

func printKubeconfig(cmd *cobra.Command, user pki.User, server string) error {
	m := cmdutil.Live(cmd)
	if !m.Exists(component.PKIDir + "/ca.key") {
		return errors.New("this node does not hold the cluster's CA key; run this on a control-plane node")
	}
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
	text, err := user.Issue(cmd.Context(), m, kubeadm.Config{Release: slot.Release, Plan: plan},
		cmp.Or(server, "https://"+plan.APIServer()))
	if err == nil {
		_, err = cmd.OutOrStdout().Write(text)
	}
	return err
}
