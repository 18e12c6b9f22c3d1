package setup

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/node/health"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/podnet"
	"hyperpack/internal/node/record"
)

// networkPhase waits for the Node, and gives its pods the bridge unless they are to have another network.
func networkPhase() phase { return newPhase("network", observeNetwork, planNetwork) }

type networkSeen struct {
	Files    podnet.Files
	Firewall podnet.Firewall
	// Ranges are the Node's own. There are none until it is registered and has been given some.
	Ranges []netip.Prefix
	// MTU is that of the interface with the Node's address, or 0.
	MTU int
}

func observeNetwork(ctx context.Context, m *machine.Machine, w *want) (seen networkSeen, err error) {
	_ = machine.Briefly(ctx, func(ctx context.Context) (err error) {
		seen.Ranges, seen.MTU, err = askNode(ctx, m, w.Node.Name)
		return err
	})
	err = seen.readHost(ctx, m)
	return seen, err
}

func (s *networkSeen) readHost(ctx context.Context, m *machine.Machine) (err error) {
	s.Firewall = podnet.ReadFirewall(ctx, m)
	s.Files, err = podnet.ReadNodeFiles(m)
	return err
}

func askNode(ctx context.Context, m *machine.Machine, name string) (ranges []netip.Prefix, mtu int, err error) {
	node, err := health.Registered(ctx, m, name)
	if kube.Refused(err, http.StatusNotFound) || errors.Is(err, os.ErrNotExist) {
		return nil, 0, errors.New("the kubelet has not registered the node; see `journalctl -u kubelet`")
	} else if err != nil {
		return nil, 0, fmt.Errorf("asking the API server for this node: %w", err)
	}
	for _, text := range node.Spec.PodCIDRs {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, 0, machine.Permanent(fmt.Errorf("the Node's pod range: %w", err))
		}
		ranges = append(ranges, prefix)
	}
	for _, own := range m.Kernel.Addresses() {
		for _, address := range node.Status.Addresses {
			if own.IP.String() == address.Address && own.Device != "lo" {
				mtu = max(mtu, own.MTU)
			}
		}
	}
	return ranges, mtu, nil
}

func planNetwork(w *want, seen networkSeen) ([]machine.Action, error) {
	if err := seen.Files.Obstacle(!w.Node.NoBridge); err != nil {
		return nil, err
	}
	switch {
	case !w.bridgedBeside(seen.Files.Other()):
		return slices.Concat(seen.Files.Withdraw(), seen.Firewall.Close(), []machine.Action{awaitNode{w.Node, w.Timeout}}), nil
	case len(seen.Ranges) == 0:
		return []machine.Action{bridgeOnceRegistered{w, seen.Files.HasBridge()}}, nil
	}
	text, err := podnet.Config(seen.Ranges, seen.MTU)
	if err != nil {
		return nil, err
	}
	place := seen.Files.Place(text)
	if len(place) > 0 {
		ranges := strings.ReplaceAll(strings.Trim(fmt.Sprint(seen.Ranges), "[]"), " ", " and ")
		place = append(place, machine.Note("pods get addresses from "+ranges))
	}
	// The firewall comes first: pods start as soon as the file is there.
	return append(seen.Firewall.Open(forwarded(seen.Ranges, w.Plan.Settings.PodRanges)), place...), nil
}

// forwarded widens each of the Node's ranges to the cluster's. A worker may not have been told that.
func forwarded(own, cluster []netip.Prefix) []netip.Prefix {
	ranges := slices.Clone(own)
	for i := range ranges {
		for _, wide := range cluster {
			if wide.Overlaps(ranges[i]) && wide.Bits() < ranges[i].Bits() {
				ranges[i] = wide
			}
		}
	}
	return ranges
}

// awaitNode waits until the kubelet has registered the node.
type awaitNode struct {
	Node  *record.Node
	Limit time.Duration
}

func (awaitNode) String() string { return "" }

func (a awaitNode) Do(ctx context.Context, m *machine.Machine) error {
	return health.Await(ctx, m, a.Node, a.Limit, func(ctx context.Context) error {
		_, _, err := askNode(ctx, m, a.Node.Name)
		return err
	})
}

// bridgeOnceRegistered waits for the Node's ranges, and then does what the phase plans for them.
type bridgeOnceRegistered struct {
	want *want
	// again says that the node has its bridge, and its API server is merely not up yet.
	again bool
}

func (a bridgeOnceRegistered) String() string {
	if a.again {
		return ""
	}
	return "give pods a bridge on the Node's range"
}

func (a bridgeOnceRegistered) Do(ctx context.Context, m *machine.Machine) error {
	var seen networkSeen
	err := health.Await(ctx, m, a.want.Node, a.want.Timeout, func(ctx context.Context) (err error) {
		if seen.Ranges, seen.MTU, err = askNode(ctx, m, a.want.Node.Name); err != nil || len(seen.Ranges) > 0 {
			return err
		}
		// Another CNI may have come meanwhile, and need no range.
		if other, err := podnet.Other(m); err != nil || other != "" {
			return err
		}
		return errors.New("kube-controller-manager has given the node no pod range; " +
			"see its log, or bring another CNI and set KUBE_BRIDGE to false")
	})
	if err == nil {
		err = seen.readHost(ctx, m)
	}
	if err != nil {
		return err
	}
	actions, err := planNetwork(a.want, seen)
	if err != nil {
		return err
	}
	return m.Apply(ctx, actions...)
}
