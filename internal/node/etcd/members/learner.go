package members

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

// Candidate is a machine that asks to be a member.
type Candidate struct {
	Name, PeerURL string
	// ID is what an earlier try got, and HasData says that its etcd then started.
	ID      uint64
	HasData bool
}

// step is what a candidate does next: take the place that it has, evict a learner, or else be added.
type step struct {
	place, evict *Member
}

// next decides. With impatient, another machine's learner that does not answer has had its time.
func (c Candidate) next(roster Roster, impatient bool) (step, error) {
	if err := roster.Quorum(); err != nil {
		return step{}, err
	}
	own, listed := roster.WithID(c.ID)
	if listed && own.PeerURL == c.PeerURL && (c.HasData || own.Name == "") {
		return step{place: &own}, nil
	}
	isOurs := func(m Member) bool { return m.ID == c.ID || m.PeerURL == c.PeerURL || m.Name == c.Name }
	if voter, found := roster.Voters().Find(isOurs); found {
		// A voter that came back empty would have forgotten what it acknowledged.
		return step{}, machine.Permanent(fmt.Errorf("etcd already has the member %s at %s; if that is this machine as it was, or is gone, "+
			"run `hyperkube node remove %[1]s` on another control plane; else give this one its own name and address",
			voter.Label(), voter.Host()))
	}
	if learner, found := roster.Find(func(m Member) bool { return m.Learner }); found {
		if learner.ID == c.ID || learner.PeerURL == c.PeerURL || impatient && learner.Problem != "" {
			return step{evict: &learner}, nil
		}
		return step{}, fmt.Errorf("%w: %s", errOneAtATime, learner.Label())
	}
	if down := roster.Down(); len(down) > 0 {
		return step{}, fmt.Errorf("etcd accepts a new member only while all others work, and %s; "+
			"start it, or run `hyperkube node remove %s` on a control plane", down.Problems(), down[0].Label())
	}
	return step{}, nil
}

var errOneAtATime = errors.New("etcd takes one new member at a time, and another is joining")

// AddLearner makes this node a learner, which has no vote: whatever becomes of it, the quorum stays.
type AddLearner struct {
	Name, PeerURL, DataDir string
	// Entry is the host through which the node joins: a member, or the operator's balancer.
	Entry string
	// Stop stops the etcd of an earlier try.
	Stop  []machine.Action
	Limit time.Duration
}

func (a AddLearner) String() string { return "add " + a.Name + " to etcd as a learner" }

// Do implements machine.Action.
func (a AddLearner) Do(ctx context.Context, m *machine.Machine) error {
	var said string
	// Each learner that is in the way gets half of the limit, from when it is first seen.
	var inTheWay uint64
	var since time.Time
	moved := false
	advancing := func(context.Context) bool { defer func() { moved = false }(); return moved }
	err := m.PollWhile(ctx, a.Limit, advancing, func(try context.Context) error {
		roster, err := Survey(try, m)
		if err != nil {
			return fmt.Errorf("%w; ports 2379 and 2380 must be open between control planes", err)
		}
		if learner, _ := roster.Find(func(m Member) bool { return m.Learner }); learner.ID != inTheWay || since.IsZero() {
			inTheWay, since, moved = learner.ID, m.Clock.Now(), true
		}
		err = a.try(ctx, m, roster, m.Clock.Now().Sub(since) >= a.Limit/2)
		if err != nil && !machine.IsPermanent(err) && !errors.Is(err, errEvicted) && err.Error() != said {
			said = err.Error()
			m.Notef("waiting: %s", said)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("joining etcd: %w", err)
	}
	return nil
}

var errEvicted = errors.New("another learner had to be removed first")

func (a AddLearner) try(ctx context.Context, m *machine.Machine, roster Roster, impatient bool) error {
	stored, err := state.MemberFile.Read(m)
	if err != nil {
		return machine.Permanent(err)
	}
	candidate := Candidate{Name: a.Name, PeerURL: a.PeerURL, ID: stored.ID, HasData: m.Exists(etcd.Member(a.DataDir))}
	next, err := candidate.next(roster, impatient)
	if err != nil {
		return err
	}
	if next.evict != nil {
		m.Notef("removing the learner %s, whose join was not finished", next.evict.Label())
		if err := machine.Briefly(ctx, func(ctx context.Context) error { return evict(ctx, m, roster, *next.evict) }); err != nil {
			return err
		}
		return errEvicted
	}
	if next.place == nil {
		if next.place, err = a.add(ctx, m, roster, stored.ID != 0); err != nil {
			return err
		}
	} else if next.place.Name != "" {
		return nil
	}
	isEntry := func(member Member) bool { return member.Host() == a.Entry || strings.EqualFold(member.Name, a.Entry) }
	if _, found := roster.Find(isEntry); found && a.Entry != "" {
		stored.Entry = a.Entry
	}
	stored.ID, stored.Peers = next.place.ID, roster.ClientURLs(next.place.ID)
	urls := []string{a.Name + "=" + a.PeerURL}
	for _, member := range roster.without(stored.ID) {
		urls = append(urls, member.Name+"="+member.PeerURL)
	}
	stored.InitialCluster = strings.Join(urls, ",")
	return stored.Write(m)
}

func (a AddLearner) add(ctx context.Context, m *machine.Machine, roster Roster, again bool) (*Member, error) {
	if again {
		// What an earlier try copied belongs to a member that has been removed.
		if err := m.Apply(ctx, a.Stop...); err != nil {
			return nil, err
		}
		if err := os.RemoveAll(m.Path(etcd.Member(a.DataDir))); err != nil {
			return nil, machine.Permanent(err)
		}
	}
	client, err := roster.through(m, 0)
	if err != nil {
		return nil, err
	}
	var added Member
	return &added, machine.Briefly(ctx, func(ctx context.Context) (err error) {
		added.EtcdMember, err = client.AddLearner(ctx, a.PeerURL)
		return err
	})
}

// Promote gives this node's learner its vote, once it has caught up.
type Promote struct {
	Node  *state.Node
	Limit time.Duration
}

func (a Promote) String() string { return "promote " + a.Node.Name + " to a voting member of etcd" }

// Do implements machine.Action.
func (a Promote) Do(ctx context.Context, m *machine.Machine) error {
	stored, err := state.MemberFile.Read(m)
	if err != nil {
		return err
	}
	// From now on the cluster counts on this etcd, so it must start again after a power cut.
	if err := m.SyncDisk("/etc"); err != nil {
		return err
	}
	m.Notef("waiting for etcd to copy the cluster's data")
	var voters int
	err = health.Await(ctx, m, a.Node, a.Limit, func(ctx context.Context) error {
		roster, err := Survey(ctx, m)
		if err != nil {
			return err
		}
		own, listed := roster.WithID(stored.ID)
		voters = len(roster.Voters().without(own.ID)) + 1
		switch {
		case !listed && roster.Quorum() == nil:
			return machine.Permanent(errors.New("etcd has dropped this learner; run `hyperkube node configure` again"))
		case !listed:
			return roster.Quorum()
		case !own.Learner:
			return nil
		case own.Problem != "":
			return fmt.Errorf("this node's etcd %s; ports 2379 and 2380 must be open between control planes", own.Problem)
		}
		client, err := roster.through(m, own.ID)
		if err != nil {
			return err
		}
		return client.Promote(ctx, own.ID)
	})
	if err != nil {
		return fmt.Errorf("joining etcd: %w", err)
	}
	if voters == 2 {
		m.Notef("warning: with two control planes the cluster stops when either does; join a third")
	}
	stored.Stage, stored.Aside = state.Voting, ""
	return stored.Write(m)
}
