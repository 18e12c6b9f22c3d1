package etcd

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"hyperpack/internal/node/machine"
)

// rollCallLimit is how long a member gets to answer. One that is cut off never does.
const rollCallLimit = 5 * time.Second

// Answer is a member, and what it says of itself.
type Answer struct {
	machine.EtcdMember
	Status machine.EtcdStatus
	// Own marks this node's member.
	Own bool
	// Problem is nil for a member that answers, knows a leader, and has no alarm.
	Problem error
}

// Leads reports whether the member is the leader.
func (a Answer) Leads() bool { return a.Status.Leader != 0 && a.Status.Leader == a.ID }

// Host returns the address at which the other members reach this one.
func (a Answer) Host() string {
	peer, err := url.Parse(a.PeerURL)
	if err != nil {
		return a.PeerURL
	}
	return peer.Hostname()
}

// RollCall asks each member that this node's member knows of, side by side. It fails only if that one is silent.
func RollCall(ctx context.Context, m *machine.Machine) ([]Answer, error) {
	local, err := Local(m)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, rollCallLimit)
	defer cancel()
	own, err := local.Status(ctx)
	if err != nil {
		return nil, err
	}
	members, err := local.Members(ctx)
	answers := make([]Answer, len(members))
	var group sync.WaitGroup
	for i, member := range members {
		group.Go(func() {
			a := Answer{EtcdMember: member, Status: own, Own: member.ID == own.ID}
			if !a.Own {
				a.Status, a.Problem = statusAt(ctx, m, member.ClientURL)
			}
			switch {
			case a.Problem != nil:
			case len(a.Status.Errors) > 0:
				a.Problem = errors.New(strings.Join(a.Status.Errors, "; "))
			case a.Status.Leader == 0:
				a.Problem = errors.New("it knows of no leader")
			case a.Status.ID != a.ID:
				a.Problem = fmt.Errorf("another member answers at %s", a.ClientURL)
			}
			answers[i] = a
		})
	}
	group.Wait()
	return answers, err
}

func statusAt(ctx context.Context, m *machine.Machine, clientURL string) (machine.EtcdStatus, error) {
	if clientURL == "" {
		return machine.EtcdStatus{}, errors.New("it has not started")
	}
	member, err := At(m, clientURL)
	if err != nil {
		return machine.EtcdStatus{}, err
	}
	return member.Status(ctx)
}
