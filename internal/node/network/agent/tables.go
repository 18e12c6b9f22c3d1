package agent

import (
	"context"
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"

	"hyperpack/internal/node/network/netfilter"
	"hyperpack/internal/node/network/netroute"
)

// tables keeps the kernel's nftables tables, from pass to pass of the rules' loop.
type tables struct {
	system System
	// keepers has one by name for each table that could be opened.
	keepers map[string]*netfilter.Keeper
	// missed says that there may be connections that the rules have not seen, and unfiltered that nothing blocked them.
	missed, unfiltered bool
	// release is nil until the guard has been tried, and guarded says whether that worked.
	release func()
	guarded bool
	// portsError is why addresses are not tied to their pods' interfaces, or nil.
	portsError error
}

func newTables(system System) *tables {
	return &tables{system: system, keepers: map[string]*netfilter.Keeper{}}
}

// write makes the tables what the network needs. Filter comes last, since it opens the network.
func (t *tables) write(ctx context.Context, network netfilter.Network, periodic bool) error {
	wanted := netfilter.Plan(network)
	if err := t.apply(ctx, netfilter.NAT, wanted, periodic); err != nil {
		return err
	}
	// Some small kernels lack the bridge's family. The rest still works there.
	before := t.portsError
	if t.portsError = t.apply(ctx, netfilter.Ports, wanted, periodic); t.portsError != nil {
		if before == nil && ctx.Err() == nil {
			t.system.Notef("a pod with NET_RAW can send from another's address: %v", t.portsError)
		}
		network.Ports = nil
		wanted = netfilter.Plan(network)
	}
	if err := t.apply(ctx, netfilter.Filter, wanted, periodic); err != nil {
		return err
	}
	t.guard(network.Bridge)
	t.endStrayFlows(network)
	return nil
}

func (t *tables) apply(ctx context.Context, name string, wanted map[string]*netfilter.Table, periodic bool) error {
	if t.keepers[name] == nil {
		nft, err := t.system.OpenTable(name)
		if err != nil && name == netfilter.Ports {
			return err
		} else if err != nil {
			return fmt.Errorf("nothing is masqueraded and no policy is enforced, since nftables cannot be used: %w", err)
		}
		t.keepers[name] = netfilter.NewKeeper(nft, t.system.Inspect(name))
		if name == netfilter.Filter {
			rules, _ := nft.ListRules(ctx, "")
			t.missed, t.unfiltered = true, len(rules) == 0
		}
	}
	if !t.keepers[name].Verify(periodic) {
		t.system.Notef("something changed the nftables table %s; writing it again", name)
		t.missed, t.unfiltered = true, t.unfiltered || name == netfilter.Filter && !t.guarded
	}
	if err := t.keepers[name].Apply(ctx, wanted[name]); err != nil {
		return fmt.Errorf("nftables refused the table %s: %w", name, err)
	}
	return nil
}

func (t *tables) guard(bridge string) {
	if t.release != nil {
		return
	}
	release, err := t.system.Guard(bridge)
	if t.release, t.guarded = release, err == nil; err != nil {
		t.release = func() {}
		t.system.Notef("after a flush of nftables, pods are open until the rules are written anew; that needs Linux 5.12: %v", err)
	}
}

func (t *tables) endStrayFlows(network netfilter.Network) {
	if !t.missed {
		return
	}
	strays := strayFlows{nodeRanges: network.NodeRanges, clusterRanges: network.ClusterRanges, unfiltered: t.unfiltered}
	addresses, err := t.system.Kernel.AddrList(nil, netlink.FAMILY_ALL)
	for _, own := range addresses {
		strays.host = append(strays.host, netroute.AddressOf(own.IP))
	}
	if err == nil {
		err = t.system.EndFlows(network.NodeRanges, strays)
	}
	if err != nil {
		t.system.Notef("connections that were made while the rules were missing may stay as they are: %v", err)
	}
	t.missed, t.unfiltered = false, false
}

func (t *tables) releaseGuard() {
	if t.release != nil {
		t.release()
	}
	t.release, t.guarded = nil, false
}

// withdraw removes all but masquerading.
func (t *tables) withdraw() error {
	t.releaseGuard()
	clear(t.keepers)
	return t.system.removeFilters()
}

func (s System) removeFilters() error {
	return errors.Join(s.RemoveTable(netfilter.Filter), s.RemoveTable(netfilter.Ports))
}
