// Package members adds control planes to a cluster's etcd and takes them out, never at the cost of its quorum.
package members

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// answerLimit is how long a member gets to answer. Three such waits fit into one try of a Poll.
const answerLimit = 3 * time.Second

// Member is one of etcd's, and how it stands.
type Member struct {
	machine.EtcdMember
	// Problem is "" for a member that answers and has a leader.
	Problem string
	Leader  bool
	// Status is what it said of itself.
	Status machine.EtcdStatus
}

// Host returns the member's address.
func (m Member) Host() string {
	if parsed, err := url.Parse(m.PeerURL); err == nil {
		return parsed.Hostname()
	}
	return m.PeerURL
}

// Label returns the member's name or, until it has one, its address.
func (m Member) Label() string { return cmp.Or(m.Name, m.Host()) }

// Roster is all members, in the order of their labels.
type Roster []Member

// Survey asks every member how it stands. The list is that of this node's member or, where that has
// no leader, of one that has.
func Survey(ctx context.Context, m *machine.Machine) (Roster, error) {
	stored, err := state.MemberFile.Read(m)
	if err != nil {
		return nil, err
	}
	listed, led, err := list(ctx, m, component.EtcdClientURL)
	if !led && stored != nil {
		type answer struct {
			listed []machine.EtcdMember
			led    bool
			err    error
		}
		var failure error
		for _, peer := range machine.SideBySide(stored.Peers, func(url string) (a answer) {
			a.listed, a.led, a.err = list(ctx, m, url)
			return a
		}) {
			if failure = cmp.Or(failure, peer.err); peer.led || listed == nil {
				listed = peer.listed
			}
		}
		err = cmp.Or(failure, err)
	}
	if listed == nil {
		return nil, fmt.Errorf("no member of etcd answers: %w", err)
	}
	roster := Roster(machine.SideBySide(listed, func(each machine.EtcdMember) Member { return look(ctx, m, each) }))
	slices.SortFunc(roster, func(a, b Member) int { return strings.Compare(a.Label(), b.Label()) })
	return roster, nil
}

// list also reports whether the member that was asked has a leader, and so a list that is up to date.
func list(ctx context.Context, m *machine.Machine, url string) (listed []machine.EtcdMember, led bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	client, err := etcd.At(m, url)
	if err != nil {
		return nil, false, err
	}
	status, err := client.Status(ctx)
	if err == nil {
		listed, err = client.Members(ctx)
	}
	return listed, err == nil && status.Leader != 0, err
}

func look(ctx context.Context, m *machine.Machine, listed machine.EtcdMember) Member {
	member := Member{EtcdMember: listed}
	if listed.ClientURL == "" {
		member.Problem = "has not started"
		return member
	}
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	var status machine.EtcdStatus
	client, err := etcd.At(m, listed.ClientURL)
	if err == nil {
		status, err = client.Status(ctx)
	}
	switch {
	case err != nil || status.ID != listed.ID:
		member.Problem = "does not answer"
	case status.Leader == 0:
		member.Problem = "has no leader"
	}
	member.Status = status
	member.Leader = member.Problem == "" && status.Leader == listed.ID
	return member
}

// Find returns the first member that matches.
func (r Roster) Find(matches func(Member) bool) (Member, bool) {
	if i := slices.IndexFunc(r, matches); i >= 0 {
		return r[i], true
	}
	return Member{}, false
}

// WithID returns the member that has it.
func (r Roster) WithID(id uint64) (Member, bool) {
	return r.Find(func(m Member) bool { return m.ID == id })
}

func (r Roster) where(keep func(Member) bool) Roster {
	return slices.DeleteFunc(slices.Clone(r), func(m Member) bool { return !keep(m) })
}

func (r Roster) without(id uint64) Roster { return r.where(func(m Member) bool { return m.ID != id }) }

// Voters leaves out the learners.
func (r Roster) Voters() Roster { return r.where(func(m Member) bool { return !m.Learner }) }

func (r Roster) up() Roster { return r.where(func(m Member) bool { return m.Problem == "" }) }

// Down returns the members that have a problem.
func (r Roster) Down() Roster { return r.where(func(m Member) bool { return m.Problem != "" }) }

// MayFail returns how many more voters the cluster can lose. It is negative once the quorum is lost.
func (r Roster) MayFail() int { return len(r.Voters().up()) - (len(r.Voters())/2 + 1) }

// Problems names each member that has one.
func (r Roster) Problems() string {
	var problems []string
	for _, member := range r.Down() {
		problems = append(problems, member.Label()+" "+member.Problem)
	}
	return strings.Join(problems, ", ")
}

// NoQuorumRemedy is the remedy for a lost quorum.
const NoQuorumRemedy = "start the control planes that are down; if they are gone for good, run `hyperkube node restore` with a backup"

// Quorum returns an error unless most voters work.
func (r Roster) Quorum() error {
	if r.MayFail() >= 0 {
		return nil
	}
	return errors.New("etcd has no quorum: " + r.Problems() + "; " + NoQuorumRemedy)
}

// ClientURLs returns those of the voters, less the one with this ID.
func (r Roster) ClientURLs(but uint64) (urls []string) {
	for _, member := range r.Voters().without(but) {
		urls = append(urls, member.ClientURL)
	}
	return urls
}

// through returns a working voter, other than the one with this ID, to ask for a change.
func (r Roster) through(m *machine.Machine, but uint64) (machine.Etcd, error) {
	others := r.Voters().without(but).up()
	if len(others) == 0 {
		return nil, errors.New("no other member of etcd answers")
	}
	return etcd.At(m, others[0].ClientURL)
}

// Remember notes the other members, for a time when this one is down. It does nothing while another command holds the node's lock.
func Remember(ctx context.Context, m *machine.Machine) {
	stored, _ := state.MemberFile.Read(m)
	if stored == nil || stored.Stage != state.Voting || stored.ID == 0 {
		return
	}
	listed, led, _ := list(ctx, m, component.EtcdClientURL)
	var roster Roster
	for _, member := range listed {
		roster = append(roster, Member{EtcdMember: member})
	}
	peers := roster.ClientURLs(stored.ID)
	if slices.Sort(peers); !led || slices.Equal(peers, slices.Sorted(slices.Values(stored.Peers))) {
		return
	}
	if held, err := m.TryLock(machine.NodeLock); err == nil {
		defer held.Close()
		if err := state.UpdateMembership(m, func(s *state.Membership) { s.Peers = peers }); err != nil {
			m.Notef("warning: %v", err)
		}
	}
}
