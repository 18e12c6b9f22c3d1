package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/netroute"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/runtime/health"
)

// planNode waits for the Node, so that the later phases can ask for it.
func planNode(w *want, _ struct{}) ([]machine.Action, error) {
	return []machine.Action{w.waitUntil(w.isRegistered)}, nil
}

type networkSeen struct {
	Files    podnet.Files
	Firewall podnet.Firewall
	Agent    podnet.Agent
	// Ranges are the Node's own. There are none until it is registered and has been given some.
	Ranges []netip.Prefix
	// Uplink is the first of the Node's addresses that an interface has, if there is one.
	Uplink machine.Address
	// Networks are those that the host is on.
	Networks []podnet.HostNetwork
	// OtherFirewall is a warning of one that set-up cannot open, or "".
	OtherFirewall string
}

func observeNetwork(ctx context.Context, m *machine.Machine, w *want) (seen networkSeen, err error) {
	seen.Ranges, seen.Uplink, _ = askNode(ctx, m, w.Node.Name)
	for _, own := range m.Kernel.Addresses() {
		// The Node shows a new address only some seconds after the kubelet's restart.
		if !seen.Uplink.IP.IsValid() && own.IP == w.Plan.Settings.NodeIP && own.Device != "lo" {
			seen.Uplink = own
		}
	}
	if fault, remedy := desired.OtherFirewall(ctx, m, w.Plan); fault != "" {
		seen.OtherFirewall = fault + "; " + remedy
	}
	seen.Firewall, seen.Agent = podnet.ReadFirewall(ctx, m), podnet.ReadAgent(m)
	seen.Networks = podnet.OnlyConnected(podnet.HostNetworks(m))
	seen.Files, err = podnet.ReadNodeFiles(m)
	return seen, err
}

func askNode(ctx context.Context, m *machine.Machine, name string) (ranges []netip.Prefix, uplink machine.Address, err error) {
	node, err := health.Registered(ctx, m, name)
	if apierrors.IsNotFound(err) || errors.Is(err, os.ErrNotExist) {
		return nil, uplink, errors.New("the kubelet has not registered the node; see `journalctl -u kubelet`")
	} else if err != nil {
		return nil, uplink, fmt.Errorf("asking the API server for this node: %w", err)
	}
	for _, text := range node.Spec.PodCIDRs {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, uplink, machine.Permanent(fmt.Errorf("the Node's pod range: %w", err))
		}
		ranges = append(ranges, prefix)
	}
	for _, address := range netroute.NewNode(node).Addresses {
		for _, own := range m.Kernel.Addresses() {
			if own.IP == address && own.Device != "lo" {
				return ranges, own, nil
			}
		}
	}
	return ranges, uplink, nil
}

// planNetwork gives the Node's pods the bridge unless they are to have another network.
func planNetwork(w *want, seen networkSeen) ([]machine.Action, error) {
	if err := seen.Files.Obstacle(!w.Node.NoBridge); err != nil {
		return nil, err
	}
	switch {
	case !w.bridgedBeside(seen.Files.Other()):
		return slices.Concat(seen.Files.Withdraw(), seen.Agent.Withdraw(), seen.Firewall.Close()), nil
	case len(seen.Ranges) == 0 && seen.Files.HasBridge():
		return seen.Firewall.Open(forwarded(seen.Files.Ranges(), w.Plan.Settings.PodRanges)), nil
	case len(seen.Ranges) == 0 && !w.waited():
		// The steps are the same for whichever part of it the Node will get.
		seen.Ranges = w.Plan.Settings.PodRanges
	case len(seen.Ranges) == 0:
		return nil, errors.New("the API server has stopped answering for this node; see `hyperkube node status`")
	}
	// A restored node, or one whose cluster stores no settings, has not been checked by planRanges.
	for _, own := range seen.Ranges {
		if network, collides := podnet.Collision(seen.Networks, own); collides && !seen.Files.HasBridge() && w.waited() {
			return nil, fmt.Errorf("the Node's pod range %s overlaps %s, and its bridge would cut the machine off from it; "+
				"renumber or remove that network", own, network)
		}
	}
	text, agent, err := planBridge(w, seen)
	if err != nil {
		return nil, err
	}
	place := seen.Files.Place(text)
	if len(place) > 0 {
		ranges := strings.ReplaceAll(strings.Trim(fmt.Sprint(seen.Ranges), "[]"), " ", " and ")
		place = append(place, machine.Note("pods get addresses from "+ranges))
	}
	if fault, remedy := desired.ClosedPorts(seen.Firewall, w.Plan); fault != "" {
		place = append(place, machine.Warning(fault+"; "+remedy))
	}
	if seen.OtherFirewall != "" {
		place = append(place, machine.Warning(seen.OtherFirewall))
	}
	// The firewall comes first: pods start as soon as the file is there.
	return slices.Concat(seen.Firewall.Open(forwarded(seen.Ranges, w.Plan.Settings.PodRanges)), agent, place), nil
}

// planBridge returns the text of the bridge's file, and the actions that prepare for the agent or clean up after it.
func planBridge(w *want, seen networkSeen) (text string, actions []machine.Action, err error) {
	builtins, mtu := w.runsHere(seen.Files.Other()), seen.Uplink.MTU
	if !slices.Contains(builtins, builtin.Network) && !slices.Contains(builtins, builtin.Policy) {
		text, err = podnet.Config(seen.Ranges, mtu)
		return text, seen.Agent.Withdraw(), err
	}
	if slices.Contains(builtins, builtin.Network) && w.Plan.Cluster.PodNetwork == builtin.VXLAN {
		const ethernet = 1500
		mtu = cmp.Or(mtu, ethernet) - netroute.Overhead(seen.Uplink.IP)
	}
	text, err = podnet.ConfigWithAgent(seen.Ranges, mtu)
	if !seen.Files.HasBridge() {
		// From now on, the kubelet's unit does this at each boot.
		actions = seen.Agent.CloseNetwork()
	}
	return text, append(actions, seen.Agent.Admit(seen.Files)...), err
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

// isRegistered fails until the kubelet has registered the node and, for the bridge, until it has a range.
func (w *want) isRegistered(ctx context.Context, m *machine.Machine) error {
	if ranges, _, err := askNode(ctx, m, w.Node.Name); err != nil || len(ranges) > 0 || w.Node.NoBridge {
		return err
	}
	// Another CNI may have come meanwhile, and need no range.
	if other, err := podnet.Other(m); err != nil || other != "" {
		return err
	}
	return errors.New("kube-controller-manager has given the node no pod range; " +
		"see its log, or bring another CNI and set KUBE_BRIDGE to false")
}
