package members

import (
	"context"
	"fmt"
	"time"

	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
)

// evictLimit covers an election, and the five seconds for which etcd wants its members to have been connected.
const evictLimit = time.Minute

// MayLose refuses the removal of a member without which there would be no quorum.
func (r Roster) MayLose(member Member) error {
	if err := r.Quorum(); err != nil {
		return err
	}
	rest := r.without(member.ID)
	if len(rest.Voters()) == 0 {
		return fmt.Errorf("%s is the only member of etcd", member.Label())
	}
	if down := rest.Voters().Down(); rest.MayFail() < 0 {
		return fmt.Errorf("without %s etcd would have no quorum, since %s; start it, or first run `hyperkube node remove %s`",
			member.Label(), down.Problems(), down[0].Label())
	}
	return nil
}

// Evict takes a member out of etcd, if it is still in, and if the quorum can spare it at that moment.
type Evict struct{ Member Member }

func (a Evict) String() string { return "take " + a.Member.Label() + " out of etcd" }

// Do implements machine.Action.
func (a Evict) Do(ctx context.Context, m *machine.Machine) error {
	m.Notef("taking %s out of etcd", a.Member.Label())
	return m.Poll(ctx, evictLimit, func(try context.Context) error {
		roster, err := Survey(try, m)
		if err != nil {
			return err
		}
		member, listed := roster.WithID(a.Member.ID)
		if !listed {
			return nil
		}
		if err := roster.MayLose(member); err != nil {
			return err
		}
		return machine.Briefly(ctx, func(ctx context.Context) error { return evict(ctx, m, roster, member) })
	})
}

func evict(ctx context.Context, m *machine.Machine, roster Roster, member Member) error {
	client, err := roster.through(m, member.ID)
	if err != nil {
		return err
	}
	// Otherwise writes would stall until the others had missed their leader.
	if member.Leader {
		leader, err := etcd.At(m, member.ClientURL)
		if err == nil {
			err = leader.MoveLeader(ctx, roster.Voters().without(member.ID).up()[0].ID)
		}
		if err != nil {
			return err
		}
	}
	return client.Remove(ctx, member.ID)
}
