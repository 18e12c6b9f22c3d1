package render

import (
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"strings"
)

// The kernel's settings. A file that sorts later overrides the sysctls.
const (
	ModulesFile = "/etc/modules-load.d/hyperkube.conf"
	SysctlFile  = "/etc/sysctl.d/70-hyperkube.conf"
)

// Sysctls that depend on what the host has set.
const (
	InotifyInstances = "fs.inotify.max_user_instances"
	IPv6Forwarding   = "net.ipv6.conf.all.forwarding"
)

// leastInotifyInstances replaces the kernel's 128. Each pod's shim takes some of root's, and so do pods that run as root.
const leastInotifyInstances = 8192

func (n *node) addKernelSettings(plan *Plan) error {
	// Without br_netfilter, a Service's replies between pods on one bridge skip the proxy's rules.
	modules := []string{"overlay", "br_netfilter", "nf_conntrack"}
	sysctls := []string{
		fmt.Sprintf("%s = %d", InotifyInstances, max(leastInotifyInstances, n.host.InotifyInstances)),
		"net.ipv4.ip_forward = 1", "net.bridge.bridge-nf-call-iptables = 1",
	}
	if slices.ContainsFunc(n.settings.PodRanges, func(p netip.Prefix) bool { return p.Addr().Is6() }) {
		// These come first: as forwarding is turned on, the kernel drops the advertised routes of any other interface.
		for _, device := range n.host.TakesRA {
			// With slashes, since a VLAN's name has a dot.
			sysctls = append(sysctls, "net/ipv6/conf/"+device+"/accept_ra = 2")
		}
		sysctls = append(sysctls, IPv6Forwarding+" = 1", "net.bridge.bridge-nf-call-ip6tables = 1")
	}
	lines := func(items []string) []byte { return []byte(strings.Join(items, "\n") + "\n") }
	plan.add(File{Path: ModulesFile, Mode: 0o644, Data: lines(modules), Kind: Modules}, "To load more modules, add a file to this folder.")
	plan.add(File{Path: SysctlFile, Mode: 0o644, Data: lines(sysctls), Kind: Sysctl},
		"To change a value, set it in a file of this folder that sorts later.")
	return nil
}

// Sysctls yields the name and value of each sysctl that the plan sets, in the order in which to set them.
func (p *Plan) Sysctls() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for _, file := range p.Files {
			if file.Kind != Sysctl {
				continue
			}
			for line := range strings.Lines(string(file.Data)) {
				name, value, _ := strings.Cut(strings.TrimSpace(line), " = ")
				if !strings.HasPrefix(name, "#") && !yield(name, value) {
					return
				}
			}
		}
	}
}

// SysctlPath returns the file below /proc/sys that holds a sysctl.
func SysctlPath(name string) string {
	if !strings.Contains(name, "/") {
		name = strings.ReplaceAll(name, ".", "/")
	}
	return "/proc/sys/" + name
}
