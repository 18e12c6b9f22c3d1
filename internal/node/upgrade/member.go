package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/record"
)

// errNotAlone is why there is no way back through a snapshot: the member would forget what it has acknowledged.
var errNotAlone = errors.New("this node's etcd is one member of several, and must not go back to a snapshot alone; " +
	"`hyperkube node restore FILE` takes the whole cluster back to a backup")

// checkQuorum refuses to stop the member that a quorum hangs on. With one or two voters nothing else is possible.
func checkQuorum(members []etcd.Answer) error {
	var voters, sound int
	var ownSound bool
	var absent etcd.Answer
	for _, member := range members {
		if member.Learner {
			continue
		}
		if voters++; member.Problem == nil {
			sound, ownSound = sound+1, ownSound || member.Own
		} else {
			absent = member
		}
	}
	if voters > 2 && ownSound && sound == voters/2+1 {
		return fmt.Errorf("etcd would lose its quorum while this node restarts, since the member at %s is not well: %w; "+
			"bring that back, or take it out with `hyperkube node remove`", absent.Host(), absent.Problem)
	}
	return nil
}

// raisesCluster reports whether this member is the last on its minor version of etcd. As soon as it has
// started on the next, every member's data is for that one.
func (v *move) raisesCluster() bool {
	if steps, _ := record.MinorSteps(v.Node.Etcd, v.Next.Release.Etcd); !v.Shared || steps <= 0 {
		return false
	}
	return !slices.ContainsFunc(v.Members, func(other etcd.Answer) bool {
		steps, _ := record.MinorSteps(other.Status.Version, v.Next.Release.Etcd)
		return !other.Own && steps > 0
	})
}

// handOver makes another member the leader if this one is, so that the cluster is spared an election.
type handOver struct{}

func (handOver) String() string { return "hand etcd's leadership to another member" }

func (handOver) Do(ctx context.Context, m *machine.Machine) error {
	// A member that is silent leads nothing.
	members, _ := etcd.RollCall(ctx, m)
	heir := slices.IndexFunc(members, func(a etcd.Answer) bool { return !a.Own && !a.Learner && a.Problem == nil })
	if heir < 0 || !slices.ContainsFunc(members, func(a etcd.Answer) bool { return a.Own && a.Leads() }) {
		return nil
	}
	m.Notef("handing etcd's leadership to the member at %s", members[heir].Host())
	local, err := etcd.Local(m)
	if err != nil {
		return err
	}
	return machine.Briefly(ctx, func(ctx context.Context) error { return local.MoveLeader(ctx, members[heir].ID) })
}
