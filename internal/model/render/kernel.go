package render

import (
	"net/netip"
	"slices"
	"strings"
)

// The kernel's settings. A file that sorts later overrides the sysctls.
const (
	ModulesFile = "/etc/modules-load.d/hyperkube.conf"
	SysctlFile  = "/etc/sysctl.d/70-hyperkube.conf"
)

func (n *node) addKernelSettings(plan *Plan) error {
	// Without br_netfilter, a Service's replies between pods on one bridge skip the proxy's rules.
	modules := []string{"overlay", "br_netfilter", "nf_conntrack"}
	sysctls := []string{"net.ipv4.ip_forward = 1", "net.bridge.bridge-nf-call-iptables = 1"}
	// IPv6 forwarding stops a host from taking router advertisements, so it is on only where needed.
	if slices.ContainsFunc(n.settings.PodRanges, func(p netip.Prefix) bool { return p.Addr().Is6() }) {
		sysctls = append(sysctls, "net.ipv6.conf.all.forwarding = 1", "net.bridge.bridge-nf-call-ip6tables = 1")
	}
	lines := func(items []string) []byte { return []byte(strings.Join(items, "\n") + "\n") }
	plan.add(File{Path: ModulesFile, Mode: 0o644, Data: lines(modules), Kind: Modules}, "To load more modules, add a file to this folder.")
	plan.add(File{Path: SysctlFile, Mode: 0o644, Data: lines(sysctls), Kind: Sysctl},
		"To change a value, set it in a file of this folder that sorts later.")
	return nil
}
