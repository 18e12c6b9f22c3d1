package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// errHasPeers is why there is no way back through a snapshot: the member would forget what it has acknowledged.
var errHasPeers = errors.New("this node's etcd is one member of several, and must not go back to a snapshot alone; " +
	"`hyperkube node restore FILE` takes the whole cluster back to a backup")

// peers is the health of all members.
type peers struct {
	members.Roster
	// Own is the ID of this node's member, or 0 if that does not answer.
	Own uint64
}

// observePeers has no error: a member that is down takes nothing from the quorum, and an install may be its cure.
func observePeers(ctx context.Context, m *machine.Machine) (seen peers) {
	seen.Roster, _ = members.Survey(ctx, m)
	if local, err := etcd.Local(m); err == nil {
		_ = machine.Briefly(ctx, func(ctx context.Context) error {
			status, err := local.Status(ctx)
			seen.Own = status.ID
			return err
		})
	}
	return seen
}

// checkQuorum refuses to stop a member that the quorum needs. With one or two voters nothing else is possible.
func (p peers) checkQuorum() error {
	if own, votes := p.Voters().WithID(p.Own); votes && own.Problem == "" && len(p.Voters()) > 2 && p.MayFail() == 0 {
		return fmt.Errorf("etcd would lose its quorum while this node restarts: %s; "+
			"fix that, or use `hyperkube node remove`", p.Voters().Problems())
	}
	return nil
}

// raisesCluster reports whether this member is the last on its minor version of etcd. As soon as it has
// started on the next, every member's data is for that one.
func (v *move) raisesCluster() bool {
	if steps, _ := state.MinorSteps(v.Node.Etcd, v.Next.Release.Etcd); !v.Shared || steps <= 0 {
		return false
	}
	return !slices.ContainsFunc(v.Peers.Roster, func(other members.Member) bool {
		steps, _ := state.MinorSteps(other.Status.Version, v.Next.Release.Etcd)
		return other.ID != v.Peers.Own && steps > 0
	})
}

// warnOfOldEtcd follows etcd's guide to 3.7, which supports a mixed cluster only from this version on.
func (v *move) warnOfOldEtcd() []machine.Action {
	const least = "3.6.11"
	steps, _ := state.MinorSteps(v.Node.Etcd, v.Next.Release.Etcd)
	if runs, err := version.ParseGeneric(v.Node.Etcd); err != nil || steps <= 0 || runs.AtLeast(version.MustParseGeneric(least)) {
		return nil
	}
	return []machine.Action{machine.Warning(
		"etcd supports a rolling upgrade only from " + least + " on, and this node runs " + v.Node.Etcd + "; keep a backup")}
}

// moveLeader makes another member the leader if this one is, which avoids an election.
type moveLeader struct{}

func (moveLeader) String() string { return "hand etcd's leadership to another member" }

func (moveLeader) Do(ctx context.Context, m *machine.Machine) error {
	seen := observePeers(ctx, m)
	own, _ := seen.WithID(seen.Own)
	successor, found := seen.Voters().Find(func(other members.Member) bool { return other.ID != own.ID && other.Problem == "" })
	if !own.Leader || !found {
		return nil
	}
	m.Notef("handing etcd's leadership to %s", successor.Label())
	local, err := etcd.Local(m)
	if err != nil {
		return err
	}
	return machine.Briefly(ctx, func(ctx context.Context) error { return local.MoveLeader(ctx, successor.ID) })
}
