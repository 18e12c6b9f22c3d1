// Package moved brings a member of etcd that has a new address back among the others, also when they have all moved.
package moved

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"hyperpack/internal/model/etcdmove"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Peer is another member that was found on the subnet.
type Peer struct {
	Address netip.Addr
	// Former holds the other addresses that its certificate covers.
	Former []netip.Addr
}

// Search spends some time answering the members that look for others. With ask it looks too, and returns those that it finds.
type Search func(ctx context.Context, m *machine.Machine, own netip.Addr, ask bool, span time.Duration) ([]Peer, error)

// Follow does one round, and reports whether that has taken up the span. It does nothing on a member that has never moved.
func Follow(ctx context.Context, m *machine.Machine, search Search, span time.Duration) (waited bool, err error) {
	stored, memberErr := state.MemberFile.Read(m)
	address, addressErr := state.AddressFile.Read(m)
	move, moveErr := state.MoveFile.Read(m)
	if err := errors.Join(memberErr, addressErr, moveErr); err != nil || stored == nil || stored.Stage != state.Voting || len(address.Former) == 0 {
		return false, err
	}
	// With no answer the roster is empty, and so has no quorum.
	roster, _ := members.Survey(ctx, m)
	untold := move.Address.IsValid()
	if untold && machine.Briefly(ctx, func(ctx context.Context) error {
		return roster.TellAddress(ctx, m, stored.ID, render.PeerURL(move.Address))
	}) == nil {
		return false, state.MoveFile.Remove(m)
	}
	// A member that is down may start later, knowing only the others' former addresses.
	if !untold && len(roster.Down()) == 0 {
		return false, nil
	}
	peers, err := search(ctx, m, address.IP, untold, span)
	if err != nil || len(peers) == 0 {
		return err == nil, err
	}
	return true, remember(m, move, peers)
}

// remember tells this node's commands and its etcd where the others are.
func remember(m *machine.Machine, move etcdmove.Move, peers []Peer) error {
	present, urls, redirects := []netip.Addr{move.Address}, []string{}, map[netip.Addr]netip.Addr{}
	maps.Copy(redirects, move.Peers)
	for _, peer := range peers {
		present, urls = append(present, peer.Address), append(urls, render.ClientURL(peer.Address))
		for _, former := range peer.Former {
			redirects[former] = peer.Address
		}
	}
	// An address that one member has left may be another's now.
	maps.DeleteFunc(redirects, func(former, _ netip.Addr) bool { return slices.Contains(present, former) })
	if !maps.Equal(redirects, move.Peers) {
		m.Notef("found other members of etcd at %v", present[1:])
	}
	return errors.Join(
		state.UpdateMembership(m, func(s *state.Membership) { s.Peers = state.Union(s.Peers, urls...) }),
		state.MoveFile.Update(m, func(now etcdmove.Move) etcdmove.Move {
			now.Peers = redirects
			return now
		}))
}
