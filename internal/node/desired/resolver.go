package desired

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/machine"
)

const (
	hostResolver    = "/etc/resolv.conf"
	systemdResolver = "/run/systemd/resolve/resolv.conf"
)

// ResolverFiles returns the host's resolver file, and then those that list what a resolver on loopback asks in turn.
func ResolverFiles() []string {
	return []string{hostResolver, systemdResolver, "/run/NetworkManager/no-stub-resolv.conf", "/run/dnsmasq/resolv.conf"}
}

// resolverForPods passes over a resolver on loopback, which no pod can reach, for the file that lists
// what that one asks in turn. It returns "" for /etc/resolv.conf, and reports if there is none.
func resolverForPods(m *machine.Machine) (file string, none bool) {
	if m.Exists(hostResolver) && !slices.ContainsFunc(Nameservers(m, hostResolver), netip.Addr.IsLoopback) {
		return "", false
	}
	for _, upstream := range ResolverFiles()[1:] {
		if servers := Nameservers(m, upstream); len(servers) > 0 && !slices.ContainsFunc(servers, netip.Addr.IsLoopback) {
			return upstream, false
		}
	}
	// It may be empty only until the network is up, and the kubelet reads it anew for each pod.
	if m.Exists(systemdResolver) && strings.Contains(m.Text(hostResolver), "127.0.0.53") {
		return systemdResolver, false
	}
	return "", !m.Exists(hostResolver)
}

// resolversForPods returns the servers in the file that the kubelet gives pods.
func resolversForPods(m *machine.Machine, env *kubeenv.Env) []netip.Addr {
	file, _ := env.Args[component.Kubelet].Lookup("resolv-conf")
	if file == "" {
		file, _ = resolverForPods(m)
	}
	return Nameservers(m, file)
}

// Nameservers returns those in a resolv.conf; with "", in the host's.
func Nameservers(m *machine.Machine, file string) (servers []netip.Addr) {
	for line := range strings.Lines(m.Text(cmp.Or(file, hostResolver))) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "nameserver" {
			if ip, err := netip.ParseAddr(fields[1]); err == nil {
				servers = append(servers, ip)
			}
		}
	}
	return servers
}
