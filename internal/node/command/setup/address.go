package setup

import (
	"context"
	"net/netip"
	"reflect"
	"slices"

	"hyperpack/internal/model/etcdmove"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

type addressSeen struct{ stored, wanted state.Address }

func observeAddress(_ context.Context, m *machine.Machine, w *want) (seen addressSeen, err error) {
	seen.stored, seen.wanted = desired.AddressRecord(m, w.Env, w.Plan.Settings.NodeIP, w.Now)
	return seen, nil
}

// planAddress records the node's address, so that a later run can tell which one has taken its place.
func planAddress(w *want, seen addressSeen) (actions []machine.Action, err error) {
	if reflect.DeepEqual(seen.stored, seen.wanted) {
		return nil, nil
	}
	if was, now := seen.stored.IP, seen.wanted.IP; was.IsValid() && was != now {
		actions = append(actions, machine.Note("the node moves from "+was.String()+" to "+now.String()))
		if w.Member != nil && w.Member.Stage == state.Voting {
			actions = append(actions, state.MoveFile.Set(etcdmove.Move{Address: now}))
		}
	}
	return append(actions, state.AddressFile.Set(seen.wanted)), nil
}

// lostEndpoint returns the cluster's API endpoint, if that is an address which this one of several control planes has left.
func (w *want) lostEndpoint() (none netip.Addr) {
	endpoint, _ := netip.ParseAddrPort(w.Plan.Cluster.APIServer)
	if w.Member == nil || !slices.Contains(w.Plan.FormerIPs, endpoint.Addr()) {
		return none
	}
	return endpoint.Addr()
}

// observeEndpoint reports whether the endpoint leads to no member. Another may have been given the address.
func observeEndpoint(ctx context.Context, m *machine.Machine, w *want) (dead bool, _ error) {
	lost := w.lostEndpoint()
	if !lost.IsValid() {
		return false, nil
	}
	roster, unknown := members.Survey(ctx, m)
	_, taken := roster.Find(func(each members.Member) bool { return each.Host() == lost.String() && each.ID != w.Member.ID })
	return unknown == nil && !taken, nil
}

// planEndpoint takes the cluster's API endpoint along. A lone control plane does so with the rest of its settings.
func planEndpoint(w *want, dead bool) ([]machine.Action, error) {
	if !dead {
		return nil, nil
	}
	from := members.Member{EtcdMember: machine.EtcdMember{PeerURL: render.PeerURL(w.lostEndpoint())}}
	return []machine.Action{members.MoveEndpoint(from, w.Plan.Settings.NodeIP.String())}, nil
}
