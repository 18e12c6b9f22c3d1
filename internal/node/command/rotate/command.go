// Package rotate is `node rotate`.
package rotate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/node/auth/rotation"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/charts"
	"hyperpack/internal/node/state"
)

const (
	betweenLooks = 2 * time.Second
	// hintAfter is how long one line of progress may stand before the command says where to look.
	hintAfter = 5 * time.Minute
)

// consequences says what stops working with each old key.
var consequences = map[rotation.Target]string{
	rotation.CA:                "Every kubeconfig that has left the nodes, and every join token, will stop working.",
	rotation.SecretsKey:        "Every Secret will be stored anew. Snapshots from before an upgrade will be set aside.",
	rotation.ServiceAccountKey: "Pods will get new tokens. A token that was copied elsewhere will stop working.",
}

// Command returns `hyperkube node rotate`.
func Command() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "rotate [ca] [secrets-key] [service-account-key]",
		Short: "Replace the cluster's keys while it runs",
		Long: "Run it on a control plane. Every node comes to trust the new keys, moves to them, and then drops the old ones.\n" +
			"The nodes do that by themselves, so this command may be interrupted. With no key named, it shows the progress.",
		Example: "  hyperkube node rotate ca secrets-key service-account-key\n  hyperkube node rotate   # follow the one under way",
		Args:    cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, name := range args {
				if !slices.Contains(rotation.Targets, rotation.Target(name)) {
					return cliutil.WrongUsage(fmt.Errorf("cannot rotate %.40q; name ca, secrets-key or service-account-key", name))
				}
			}
			targets := slices.DeleteFunc(slices.Clone(rotation.Targets), func(t rotation.Target) bool { return !slices.Contains(args, string(t)) })
			if err := cmdutil.NeedRoot(cmd); err != nil {
				return err
			}
			return run(cmd, cmdutil.Live(cmd), targets, yes)
		},
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	return cmd
}

func run(cmd *cobra.Command, m *machine.Machine, targets []rotation.Target, yes bool) error {
	ctx := cmd.Context()
	if err := checkNode(m); err != nil {
		return err
	}
	var r *rotation.Rotation
	// A rotation that is under way may be restarting this API server.
	if err := m.Poll(ctx, patience(m), func(ctx context.Context) error {
		return cmdutil.AsAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) (err error) {
			r, err = rotation.Read(ctx, admin)
			return err
		})
	}); err != nil {
		return fmt.Errorf("%w; see `hyperkube node status`", err)
	}
	switch {
	case r.UnderWay() && slices.ContainsFunc(targets, func(t rotation.Target) bool { return !r.Has(t) }):
		return r.Busy()
	case r.UnderWay():
		m.Notef("following the rotation of %s that is under way", r.Names())
	case len(targets) == 0 && r == nil:
		return cliutil.WrongUsage(errors.New("no rotation is under way; name ca, secrets-key or service-account-key to start one"))
	case len(targets) > 0:
		var err error
		if r, err = start(cmd, m, targets, r, yes); err != nil {
			return err
		}
	}
	if err := follow(ctx, m, r); err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "rotated %s; the old keys no longer work\n", r.Names())
	m.Notef("Earlier backups hold the old keys. Take a new one with `hyperkube node backup`, and copy it off the machine.")
	return nil
}

func patience(m *machine.Machine) time.Duration {
	if rotation.IsMidway(m) {
		return cmdutil.DefaultTimeout
	}
	return 10 * time.Second
}

func checkNode(m *machine.Machine) error {
	node, err := state.Read(m)
	switch profile := desired.ProfileOf(node); {
	case err != nil:
		return err
	case profile.ByKubeadm:
		return errors.New("in kubeadm mode the keys are kubeadm's; rotate them as Kubernetes' manual describes")
	case profile.Worker:
		return errors.New("this node is a worker; run this on a control plane")
	case !profile.OwnsEtcd:
		return errors.New("with ETCD_SERVERS, API servers that hyperkube does not know may use the same keys; rotate them yourself")
	}
	return nil
}

func start(cmd *cobra.Command, m *machine.Machine, targets []rotation.Target, last *rotation.Rotation, yes bool) (r *rotation.Rotation, err error) {
	check := func(ctx context.Context, admin *kube.Client) error {
		if lease, err := admin.Leases(metav1.NamespaceSystem).Find(ctx, charts.RolloutLease); err != nil {
			return err
		} else if lease != nil {
			return errors.New("a rollout is under way, or was interrupted; finish it with `hyperkube node rollout` first")
		}
		return rotation.Check(ctx, m, admin, targets)
	}
	if err := cmdutil.AsAdmin(cmd.Context(), m, check); err != nil {
		return nil, err
	}
	m.Notef("Each control plane will restart its servers three times, one after another. Pods run on.")
	for _, target := range targets {
		m.Notef("%s", consequences[target])
	}
	if !yes {
		if err := cmdutil.AskToGoOn(cmd, errors.New("nothing was changed; pass --yes to go on without the question")); err != nil {
			return nil, err
		}
	}
	err = cmdutil.AsAdmin(cmd.Context(), m, func(ctx context.Context, admin *kube.Client) error {
		// The answer may have been long in coming.
		if err := check(ctx, admin); err != nil {
			return err
		}
		r, err = rotation.Start(ctx, m, admin, targets, last)
		return err
	})
	return r, err
}

// follow prints each change in a rotation's progress, until it has finished.
func follow(ctx context.Context, m *machine.Machine, started *rotation.Rotation) error {
	said, since, hinted := "", m.Clock.Now(), false
	for r := started; r.UnderWay(); {
		line := said
		err := cmdutil.AsAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) error {
			now, err := rotation.Read(ctx, admin)
			switch {
			case err != nil:
				return err
			case now == nil || now.ID != started.ID:
				return machine.Permanent(errors.New("this rotation's record is gone, by a restore or a deletion; run the command again"))
			}
			nodes, err := admin.Nodes().All(ctx, metav1.ListOptions{})
			if r = now; err == nil && r.UnderWay() {
				line = r.Progress(nodes)
			}
			return err
		})
		switch {
		case machine.IsPermanent(err):
			return err
		case !r.UnderWay():
			return nil
		case line != said:
			said, since, hinted = line, m.Clock.Now(), false
			m.Notef("%s", line)
		case !hinted && m.Clock.Now().Sub(since) > hintAfter:
			if hinted = true; err != nil {
				m.Notef("the API server does not answer: %v; see `hyperkube node status`", err)
			} else {
				m.Notef("this is taking long; `hyperkube node status` on that node says why")
			}
		}
		if m.Clock.Sleep(ctx, betweenLooks) != nil {
			return errors.New("the rotation goes on by itself; `hyperkube node rotate` follows it again")
		}
	}
	return nil
}
