package check

import (
	"context"
	"net/netip"
	"strings"

	"hyperpack/internal/node/podnet"
	"hyperpack/internal/node/preflight"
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
