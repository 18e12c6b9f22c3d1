package members

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"hyperpack/internal/lib/suggest"
	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Removal is what a control plane knows of a machine that it is to take out of the cluster.
type Removal struct {
	// Name is a Node's or a member's, or the address of a member that has none yet.
	Name string
	Own  *state.Node
	// Roster is nil on a single control plane.
	Roster Roster
	// Node is nil if there is none of that name. Known then lists those that there are.
	Node  *corev1.Node
	Known []string
	// Denied says that an earlier removal has begun.
	Denied bool
}

func asAdmin(ctx context.Context, m *machine.Machine, do func(context.Context, *kube.Client) error) error {
	return kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error {
		// A change of members may bring an election.
		return m.Poll(ctx, evictLimit/2, func(ctx context.Context) error { return do(ctx, admin) })
	})
}

// ObserveRemoval changes nothing.
func ObserveRemoval(ctx context.Context, m *machine.Machine, name string) (r Removal, err error) {
	r.Name = strings.ToLower(strings.TrimSpace(name))
	if len(validation.IsDNS1123Subdomain(r.Name)) > 0 && net.ParseIP(r.Name) == nil {
		return r, fmt.Errorf("%.80q is not a node's name; see `kubectl get nodes` and `hyperkube node status`", name)
	}
	if r.Own, err = state.Read(m); err != nil {
		return r, err
	} else if !r.Own.ControlPlane {
		return r, errors.New("this node is a worker; run this on a control plane")
	}
	if etcd.HasPeers(m) {
		if r.Roster, err = Survey(ctx, m); err != nil {
			return r, fmt.Errorf("%w; %s", err, NoQuorumRemedy)
		} else if err := r.Roster.Quorum(); err != nil {
			return r, err
		}
		if member, found := r.member(); found && member.Name != "" {
			r.Name = member.Name
		}
	}
	return r, asAdmin(ctx, m, r.lookUp)
}

func (r *Removal) lookUp(ctx context.Context, admin *kube.Client) (err error) {
	if r.Node, err = admin.Nodes().Find(ctx, r.Name); err != nil || r.Node != nil {
		return err
	}
	r.Denied, _ = join.IsDenied(ctx, admin, r.Name)
	// The names only improve the error message.
	r.Known, _, _ = admin.Nodes().Names(ctx, metav1.ListOptions{})
	return nil
}

func (r Removal) member() (Member, bool) {
	return r.Roster.Find(func(m Member) bool { return m.Name == r.Name || m.Host() == r.Name })
}

// IsControlPlane reports whether the machine has had the cluster's keys.
func (r Removal) IsControlPlane() bool {
	_, isMember := r.member()
	if r.Node != nil && !isMember {
		_, isMember = r.Node.Labels[kube.ControlPlaneLabel]
	}
	return isMember
}

// Plan returns the actions, each of which can be done again.
func (r Removal) Plan() (actions []machine.Action, err error) {
	member, isMember := r.member()
	switch {
	case r.Name == r.Own.Name:
		return nil, fmt.Errorf("%s is this node; `hyperkube node reset` takes it out of the cluster", r.Name)
	case !isMember && r.Node == nil && !r.Denied:
		known := r.Known
		for _, member := range r.Roster {
			known = state.Union(known, member.Label())
		}
		return nil, fmt.Errorf("the cluster has no node or member %s; %s", r.Name, suggest.Hint(r.Name, known))
	case !isMember && r.IsControlPlane() && (!r.Own.RunsEtcd()):
		actions = append(actions, machine.Warning("hyperkube does not manage that node's etcd; "+
			"if it has a member, remove it with `etcdctl member remove`"))
	case isMember:
		if err := r.Roster.MayLose(member); err != nil {
			return nil, err
		}
		actions = append(actions, MoveEndpoint(member, r.Own.APIServer), Evict{member})
		if member.Learner {
			actions = append(actions, machine.Warning("if that machine runs, it will ask to join again; run `hyperkube node reset` on it"))
		}
		if member.Name == "" {
			return actions, nil
		}
	}
	deny := adminStep("keep "+r.Name+" from registering again", func(ctx context.Context, admin *kube.Client) error {
		return join.DenyNode(ctx, admin, r.Name)
	})
	return append(actions, deny, deleteNode(r.Name)), nil
}

func adminStep(text string, do func(context.Context, *kube.Client) error) machine.Action {
	return machine.Step(text, func(ctx context.Context, m *machine.Machine) error { return asAdmin(ctx, m, do) })
}

// deleteNode leaves its pods to the controller manager, which deletes them and has them made elsewhere.
func deleteNode(name string) machine.Action {
	return adminStep("delete the Node "+name, func(ctx context.Context, admin *kube.Client) error {
		if err := admin.Nodes().Remove(ctx, name); err != nil {
			return err
		}
		return join.SyncProxiers(ctx, admin)
	})
}

// MoveEndpoint changes the cluster's API endpoint, if it is the address of a member that has moved, or is about to be
// removed. The control planes' monitors carry that into cluster-info.
// to is a host:port, or a host that keeps the port.
func MoveEndpoint(from Member, to string) machine.Action {
	return adminStep("move the cluster's API endpoint away from "+from.Label(), func(ctx context.Context, admin *kube.Client) error {
		settings, err := join.SettingsIfAny(ctx, admin)
		if err != nil || settings == nil {
			return err
		}
		host, port, _ := net.SplitHostPort(settings.APIServer)
		if host != from.Host() && host != from.Name {
			return nil
		}
		if settings.APIServer = to; net.ParseIP(to) != nil {
			settings.APIServer = net.JoinHostPort(to, port)
		}
		for _, object := range builtin.SettingsObjects(*settings) {
			if err := admin.ApplyObject(ctx, object.Body); err != nil {
				return err
			}
		}
		return nil
	})
}
