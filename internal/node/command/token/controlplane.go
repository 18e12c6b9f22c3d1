package token

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// controlPlaneTokenLife is short, since such a token decrypts all of the cluster's keys.
const controlPlaneTokenLife = 2 * time.Hour

// Configure is `node configure`, for a caller that holds the node's lock.
type Configure func(*cobra.Command, *machine.Machine) error

// openToPeers has a single control plane listen for others, and elect its controllers.
func openToPeers(cmd *cobra.Command, m *machine.Machine, node *state.Node, configure Configure) error {
	switch {
	case !node.ControlPlane:
		return errors.New("this node is a worker; run this on a control plane")
	case !node.RunsEtcd() || desired.ProfileOf(node).ByKubeadm:
		return errors.New("control planes join by a token only in pods or units mode, and on the embedded etcd; " +
			"with KUBE_MODE kubeadm or ETCD_SERVERS, add them with kubeadm")
	}
	held, err := m.WaitForLock(cmd.Context(), machine.NodeLock)
	if err != nil {
		return err
	}
	defer held.Close()
	stored, err := state.MemberFile.Read(m)
	switch {
	case err != nil:
		return err
	case stored != nil && stored.Stage != state.Voting:
		return errors.New("this control plane is not a member of its cluster; run this on one that is")
	case stored != nil && stored.Applied != "":
		return nil
	}
	m.Notef("opening etcd to other control planes; the API pauses while it restarts")
	if stored == nil {
		if err := (state.Membership{Stage: state.Voting}).Write(m); err != nil {
			return err
		}
	}
	// Only the token goes to stdout.
	defer cmd.SetOut(cmd.OutOrStdout())
	cmd.SetOut(cmd.ErrOrStderr())
	if err = configure(cmd, m); err == nil || cmd.Context().Err() != nil {
		return err
	}
	// No token has been made yet, so there is no peer to lose.
	m.Notef("%v\nclosing etcd again", err)
	if again := m.Apply(cmd.Context(), etcd.ForgetPeers()); again != nil {
		return errors.Join(err, again)
	}
	return errors.Join(fmt.Errorf("etcd could not be opened: %w", err), configure(cmd, m))
}

func issueControlPlaneToken(ctx context.Context, m *machine.Machine, _ *state.Node, expires time.Time) (token join.Token, err error) {
	keys := join.Keys{Members: map[string]string{}}
	cluster, err := state.ReadCluster(m)
	if err != nil {
		return token, err
	} else if cluster == nil {
		return token, errors.New("set-up has not finished here; run `hyperkube node configure`")
	}
	slot, err := installed.InUse(m)
	if err != nil {
		return token, err
	}
	env, err := desired.AppliedEnv(m, slot)
	if err := errors.Join(err, keys.ReadFiles(m)); err != nil {
		return token, err
	}
	keys.EtcdPrefix = cluster.EtcdPrefix
	for _, flag := range env.Args[component.APIServer] {
		keys.APIServerFlags = state.Union(keys.APIServerFlags, flag.Name)
	}
	const patience = 30 * time.Second
	err = m.Poll(ctx, patience, func(ctx context.Context) error {
		roster, err := members.Survey(ctx, m)
		if err != nil {
			return err
		} else if err := roster.Quorum(); err != nil {
			return err
		}
		for _, member := range roster.Voters() {
			keys.Members[member.Name] = member.ClientURL
		}
		return kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) (err error) {
			token, err = join.IssueForControlPlane(ctx, admin, keys, expires)
			return err
		})
	})
	return token, err
}
