package check

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/condition/preflight"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/network/podnet"
)

func (s subject) onlyIPv6() bool { return s.Plan != nil && s.Plan.Settings.NodeIP.Is6() }

func (s subject) routes(context.Context) finding {
	if s.onlyIPv6() {
		return finding{}
	}
	for line := range strings.Lines(s.Text("/proc/net/route")) {
		if fields := strings.Fields(line); len(fields) > 7 && fields[1] == "00000000" && fields[7] == "00000000" {
			return preflight.Passed("there is a default route")
		}
	}
	return preflight.Warning("there is no default route, so the machine itself cannot reach a Service's address",
		"run `ip route add default dev INTERFACE`; it needs no gateway")
}

func (s subject) forwarding(ctx context.Context) finding {
	setting := "/proc/sys/net/ipv4/ip_forward"
	if s.onlyIPv6() {
		setting = "/proc/sys/net/ipv6/conf/all/forwarding"
	}
	if strings.TrimSpace(s.Text(setting)) != "1" {
		return s.untilSetUp("IP forwarding is off",
			preflight.Configure+", which turns it on; remove any file in /etc/sysctl.d that turns it off again")
	}
	if err := podnet.CheckForwarding(ctx, s.Machine); err != nil && s.Bridged() {
		return s.untilSetUp(err.Error(), preflight.Configure+", which lets the pods' through")
	}
	return preflight.Passed("on")
}

// firewall only warns of closed ports on a control plane that may be a cluster of one.
func (s subject) firewall(ctx context.Context) finding {
	if s.Plan == nil {
		return finding{}
	}
	firewall := podnet.ReadFirewall(ctx, s.Machine)
	files, _ := podnet.ReadNodeFiles(s.Machine)
	fault, remedy := desired.ClosedPorts(firewall, s.Plan)
	switch err := firewall.CheckInput(files); {
	case err != nil && s.SetUp && s.Bridged():
		return preflight.Failure(strings.TrimSuffix(err.Error()+"; "+fault, "; "),
			strings.TrimSuffix(preflight.Configure+", which lets the pods in; "+remedy, "; "))
	case fault == "":
		if fault, remedy := desired.OtherFirewall(ctx, s.Machine, s.Plan); fault != "" && s.Bridged() {
			return preflight.Warning(fault, remedy)
		}
		return preflight.Passed("iptables closes no port that other nodes need")
	case s.Plan.Settings.ControlPlane && !s.Plan.HasPeers:
		return preflight.Warning(fault, "unless this is to be the only node, "+remedy)
	}
	return preflight.Failure(fault, remedy)
}

// ranges only warns on a node that has them already, and may well never talk to the addresses that they hide.
func (s subject) ranges(context.Context) finding {
	if s.Plan == nil || !s.Plan.KnowsCluster {
		return finding{}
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
			return preflight.Warning(fault, remedy)
		}
		return preflight.Failure(fault, remedy)
	}
	return preflight.Passed("pods have %s, and Services %s", render.Join(settings.PodRanges), render.Join(settings.ServiceRanges))
}

// address finds a worker that has kept an address from the default route, though it meets its cluster elsewhere.
func (s subject) address(ctx context.Context) finding {
	env, _ := kubeenv.Read(s.Path(component.KubeEnvFile))
	if s.Plan == nil || env == nil || env.ControlPlane || env.NodeIP.IsValid() || env.Args[component.Kubelet].Has("node-ip") {
		return finding{}
	}
	own := s.Plan.Settings.NodeIP
	if towards := desired.AddressTowardsAPI(ctx, s.Machine, env, own); towards.IsValid() && towards != own {
		return preflight.Warning(fmt.Sprintf("the node's address is %s, but it reaches the API server from %s", own, towards),
			"set NODE_IP to the one at which other nodes reach it, then "+preflight.Configure)
	}
	return finding{}
}

// untilSetUp is a fault that is to be expected of a machine that is not a node yet.
func (s subject) untilSetUp(detail, remedy string) finding {
	if s.SetUp {
		return preflight.Failure(detail, remedy)
	}
	return preflight.Warning(detail, remedy)
}

func (s subject) resolver(context.Context) finding {
	file := s.PodResolver()
	for line := range strings.Lines(s.Text(file)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "nameserver" {
			if address, err := netip.ParseAddr(fields[1]); err == nil && !address.IsLoopback() {
				return preflight.Passed("%s, from %s", address, file)
			}
		}
	}
	fault := " names no nameserver that a pod can reach"
	if !s.Exists(file) {
		fault = " is missing"
	}
	return preflight.Warning(file+fault+", so pods cannot look up names outside the cluster",
		"name one that is not on loopback there, or in a file that KUBELET_ARGS gives as --resolv-conf")
}
