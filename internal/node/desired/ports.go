package desired

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/netroute"
	"hyperpack/internal/node/network/podnet"
)

// ports returns those at which the cluster's other nodes must reach this one.
func ports(plan *render.Plan) (needed []podnet.Port) {
	tcp := func(name, flag string, usual int, what string) {
		server, _ := plan.Server(name)
		text, _ := server.Flags.Lookup(flag)
		if given, err := strconv.Atoi(text); err == nil {
			usual = given
		}
		needed = append(needed, podnet.Port{Protocol: "tcp", Number: usual, For: what})
	}
	if plan.Settings.ControlPlane {
		tcp(component.APIServer, "secure-port", 6443, "the API server")
	}
	if plan.HasPeers {
		needed = append(needed, podnet.Port{Protocol: "tcp", Number: 2379, For: "etcd's clients"},
			podnet.Port{Protocol: "tcp", Number: 2380, For: "etcd's peers"})
	}
	tcp(component.Kubelet, "port", 10250, "the kubelet")
	if plan.Cluster.Has(builtin.Network) && plan.Cluster.PodNetwork == builtin.VXLAN {
		needed = append(needed, podnet.Port{Protocol: "udp", Number: builtin.TunnelPort.In(plan.Cluster), For: "the pod network"})
	}
	return needed
}

// ClosedPorts says which of the ports that other nodes need the firewall closes, and how to open them.
// Both are "" if it closes none.
func ClosedPorts(firewall podnet.Firewall, plan *render.Plan) (fault, remedy string) {
	var names, commands []string
	for _, port := range firewall.Closed(plan.Settings.NodeIP.Is6(), ports(plan)) {
		names, commands = append(names, port.String()), append(commands, fmt.Sprintf("ufw allow %d/%s", port.Number, port.Protocol))
	}
	if len(names) == 0 {
		return "", ""
	}
	return "the firewall closes " + strings.Join(names, ", ") + " to other nodes",
		"open them to the cluster's nodes; with ufw, `" + strings.Join(commands, "; ") + "` opens them to all"
}

// OtherFirewall is ClosedPorts for a firewall that is not iptables', and that set-up cannot open to pods.
func OtherFirewall(ctx context.Context, m *machine.Machine, plan *render.Plan) (fault, remedy string) {
	table := podnet.OtherFirewall(ctx, m, plan.Settings.PodRanges)
	if table == "" {
		return "", ""
	}
	var names []string
	for _, port := range ports(plan) {
		names = append(names, port.String())
	}
	return "the nftables table " + table + " drops what it has no rule for, and seems to have none for pods",
		fmt.Sprintf("accept the interfaces %s and %s there, and from other nodes %s", podnet.Device, netroute.Device, strings.Join(names, ", "))
}
