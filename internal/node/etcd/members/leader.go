package members

import (
	"context"
	"errors"
	"fmt"
	"time"

	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

// ErrRemoved says that the other members go on without this one.
var ErrRemoved = errors.New("this control plane was removed from its cluster; run `hyperkube node reset`, and join again if you like")

// WaitForLeader waits until this node's member has a leader, and sees that the others know its address.
type WaitForLeader struct {
	Node    *state.Node
	PeerURL string
	Limit   time.Duration
}

// String is "", since on a node whose address stays this only waits.
func (WaitForLeader) String() string { return "" }

// Do implements machine.Action.
func (a WaitForLeader) Do(ctx context.Context, m *machine.Machine) error {
	stored, err := state.MemberFile.Read(m)
	if err != nil || stored == nil {
		return err
	}
	var lost error
	err = health.Await(ctx, m, a.Node, a.Limit, func(ctx context.Context) error {
		err := a.try(ctx, m)
		if err == nil || stored.ID == 0 {
			return err
		}
		roster, unknown := Survey(ctx, m)
		if _, listed := roster.WithID(stored.ID); unknown == nil && roster.Quorum() == nil && !listed {
			return machine.Permanent(ErrRemoved)
		}
		if lost = nil; unknown == nil {
			lost = roster.Quorum()
			// The next try, or the monitor, asks again.
			_ = roster.TellAddress(ctx, m, stored.ID, a.PeerURL)
		} else if len(stored.Peers) > 0 {
			lost = errors.New("no other control plane answers, and etcd needs most of them; " + NoQuorumRemedy)
		}
		return err
	})
	if err != nil {
		return errors.Join(lost, err)
	}
	return a.restartBackedOff(ctx, m)
}

func (a WaitForLeader) try(ctx context.Context, m *machine.Machine) error {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	client, err := etcd.Local(m)
	if err != nil {
		return err
	}
	status, err := client.Status(ctx)
	if err != nil {
		return err
	} else if status.Leader == 0 {
		return errors.New("etcd has no leader")
	}
	listed, err := client.Members(ctx)
	if err != nil {
		return err
	}
	var roster Roster
	for _, member := range listed {
		roster = append(roster, Member{EtcdMember: member})
	}
	if own, _ := roster.WithID(status.ID); own.PeerURL != a.PeerURL {
		m.Notef("telling etcd that this member is at %s", a.PeerURL)
		if err := client.SetPeerURL(ctx, status.ID, a.PeerURL); err != nil {
			return fmt.Errorf("moving this member to %s: %w", a.PeerURL, err)
		}
	}
	return state.UpdateMembership(m, func(s *state.Membership) { s.ID, s.Peers = status.ID, roster.ClientURLs(status.ID) })
}

// restartBackedOff restarts the static pods that exited while there was no quorum. The kubelet would wait for minutes.
func (a WaitForLeader) restartBackedOff(ctx context.Context, m *machine.Machine) error {
	runtime := cri.Of(a.Node).On(m)
	for _, current := range health.Look(ctx, m, a.Node) {
		if current.Form != health.StaticPod || !current.Exited || !current.Looping() {
			continue
		}
		pods, err := runtime.Pods(ctx)
		if err == nil {
			err = runtime.RemovePods(ctx, a.Node.PodsOf(pods, current.Name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
