package condition

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/state"
)

func (s *Subject) onlyIPv6() bool { return s.Plan != nil && s.Plan.Settings.NodeIP.Is6() }

func probeRoutes(_ context.Context, s *Subject) Finding {
	if s.onlyIPv6() {
		return Finding{}
	}
	for line := range strings.Lines(s.Text("/proc/net/route")) {
		if fields := strings.Fields(line); len(fields) > 7 && fields[1] == "00000000" && fields[7] == "00000000" {
			return passed("there is a default route")
		}
	}
	return warning("there is no default route, so the machine itself cannot reach a Service's address",
		"run `ip route add default dev INTERFACE`; it needs no gateway")
}

func probeForwarding(ctx context.Context, s *Subject) Finding {
	setting := "/proc/sys/net/ipv4/ip_forward"
	if s.onlyIPv6() {
		setting = "/proc/sys/net/ipv6/conf/all/forwarding"
	}
	if strings.TrimSpace(s.Text(setting)) != "1" {
		return s.untilSetUp("IP forwarding is off",
			configure+", which turns it on; remove any file in /etc/sysctl.d that turns it off again")
	}
	if err := podnet.CheckForwarding(ctx, s.Machine); err != nil && s.bridged() {
		return s.untilSetUp(err.Error(), configure+", which lets the pods' packets through")
	}
	return passed("on")
}

// probeFirewall only warns of closed ports on a control plane that may be a cluster of one.
func probeFirewall(ctx context.Context, s *Subject) Finding {
	if s.Plan == nil {
		return Finding{}
	}
	firewall := podnet.ReadFirewall(ctx, s.Machine)
	files, _ := podnet.ReadNodeFiles(s.Machine)
	fault, remedy := desired.ClosedPorts(firewall, s.Plan)
	switch err := firewall.CheckInput(files); {
	case err != nil && s.SetUp && s.bridged():
		return failure(strings.TrimSuffix(err.Error()+"; "+fault, "; "),
			strings.TrimSuffix(configure+", which lets the pods in; "+remedy, "; "))
	case fault == "":
		if fault, remedy := desired.OtherFirewall(ctx, s.Machine, s.Plan); fault != "" && s.bridged() {
			return warning(fault, remedy)
		}
		// This only warns, or an upgrade would fail for a port that the release before did not have.
		renewal := []podnet.Port{{Protocol: "tcp", Number: join.RenewalPort, For: "workers whose certificates have expired"}}
		if s.Profile.OwnsPKI && len(firewall.Closed(s.Plan.Settings.NodeIP.Is6(), renewal)) > 0 {
			return warning("the firewall closes "+renewal[0].String(), "open it to the workers, or one that was off for months needs a new token")
		}
		return passed("iptables closes no port that other nodes need")
	case s.Plan.Settings.ControlPlane && !s.Plan.HasPeers:
		return warning(fault, "unless this is to be the only node, "+remedy)
	}
	return failure(fault, remedy)
}

// probeRanges only warns on a node that is set up, since it may never need the addresses that the ranges hide.
func probeRanges(_ context.Context, s *Subject) Finding {
	if s.Plan == nil || !s.Plan.KnowsCluster {
		return Finding{}
	}
	settings, networks := &s.Plan.Settings, podnet.OnlyConnected(podnet.HostNetworks(s.Machine))
	for _, each := range slices.Concat(settings.PodRanges, settings.ServiceRanges) {
		network, collides := podnet.Collision(networks, each)
		if !collides {
			continue
		}
		fault := fmt.Sprintf("the cluster's range %s overlaps %s", each, network)
		const remedy = "renumber or remove that network, or make the cluster with another CLUSTER_IP_RANGE or SERVICE_CLUSTER_IP_RANGE"
		if s.SetUp {
			return warning(fault, remedy)
		}
		return failure(fault, remedy)
	}
	return passed("pods have %s, and Services %s", render.Join(settings.PodRanges), render.Join(settings.ServiceRanges))
}

// probeAddress finds a Node whose address the machine no longer has, and a worker that took its address from
// the default route, though it reaches its cluster from another.
func probeAddress(ctx context.Context, s *Subject) Finding {
	if lost := s.lostAddress(); lost.IsValid() {
		remedy := "the monitor moves the node to the new one; " + configure + " to do that now, or give the machine its old address again"
		if s.env != nil && s.env.NodeIP.IsValid() {
			remedy = "set NODE_IP in " + component.KubeEnvFile + " to the new one, and " + configure + "; or give the machine its old address again"
		}
		return failure(fmt.Sprintf("the node runs with the address %s, which this machine no longer has", lost), remedy)
	}
	env := s.env
	if s.Plan == nil || env == nil || env.ControlPlane || env.NodeIP.IsValid() || env.Args[component.Kubelet].Has("node-ip") {
		return Finding{}
	}
	own := s.Plan.Settings.NodeIP
	if towards := desired.AddressTowardsAPI(ctx, s.Machine, env, own); towards.IsValid() && towards != own {
		return warning(fmt.Sprintf("the node's address is %s, but it reaches the API server from %s", own, towards),
			"set NODE_IP to the one at which other nodes reach it, then "+configure)
	}
	return Finding{}
}

// lostAddress returns the kubelet's address, if no interface has it. It does not ask the API, which may be at that address.
func (s *Subject) lostAddress() netip.Addr {
	if s.Node == nil {
		return netip.Addr{}
	}
	given, _ := state.ServerFlags(s.Machine, component.Kubelet).Lookup("node-ip")
	for text := range strings.SplitSeq(given, ",") {
		ip, err := netip.ParseAddr(text)
		if err == nil && !ip.IsUnspecified() && !slices.ContainsFunc(s.Kernel.Addresses(), func(a machine.Address) bool { return a.IP == ip }) {
			return ip
		}
	}
	return netip.Addr{}
}

// untilSetUp is a failure on a node, and only a warning on a machine that is not set up yet.
func (s *Subject) untilSetUp(detail, remedy string) Finding {
	if s.SetUp {
		return failure(detail, remedy)
	}
	return warning(detail, remedy)
}

func probeResolver(_ context.Context, s *Subject) Finding {
	file := s.podResolver()
	for _, address := range desired.Nameservers(s.Machine, file) {
		if !address.IsLoopback() {
			return passed("%s, from %s", address, file)
		}
	}
	fault := " names no nameserver that a pod can reach"
	if !s.Exists(file) {
		fault = " is missing"
	}
	return warning(file+fault+", so pods cannot look up names outside the cluster",
		"name one that is not on loopback there, or in a file that KUBELET_ARGS gives as --resolv-conf")
}
