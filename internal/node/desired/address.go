package desired

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/state"
)

var (
	// siteLocal is what qemu advertises, with a default route, even to a machine that has no way out.
	siteLocal = netip.MustParsePrefix("fec0::/10")
	// behindNAT is the address that VirtualBox and qemu give every guest, and that no other machine can reach.
	behindNAT = netip.MustParseAddr("10.0.2.15")
)

// address returns the node's address, for a kube-env that names none. A node keeps the one that it has.
func address(ctx context.Context, m *machine.Machine, env *kubeenv.Env) netip.Addr {
	flag, _ := state.ServerFlags(m, component.Kubelet).Lookup("node-ip")
	first, _, _ := strings.Cut(flag, ",")
	inUse, _ := netip.ParseAddr(first)
	if slices.ContainsFunc(m.Kernel.Addresses(), func(own machine.Address) bool { return own.IP == inUse }) {
		return inUse
	}
	record := recordedAddress(m, env)
	if next := successor(m, record); next.IsValid() {
		return next
	} else if slices.Contains(lostAddresses(m, record), env.NodeIP) {
		// NODE_IP has chosen an interface, so the node waits for that one.
		return record.IP
	}
	usual := defaultAddress(m)
	if env.NodeIP.IsValid() || !usual.IsValid() {
		return usual
	}
	// At boot, the interface towards the cluster may come up last. Another address is of use only if it gets there.
	if inUse.IsValid() && !env.ControlPlane && env.APIServerHost != "" {
		if _, _, err := dialAPI(ctx, m, env, "tcp", usual); err != nil {
			return inUse
		}
	}
	if found := AddressTowardsAPI(ctx, m, env, usual); found.IsValid() {
		return found
	}
	return usual
}

// defaultAddress returns the default route's address or, on a machine with none, its first.
func defaultAddress(m *machine.Machine) (none netip.Addr) {
	all := slices.DeleteFunc(slices.Clone(m.Kernel.Addresses()), func(own machine.Address) bool { return siteLocal.Contains(own.IP) })
	leadsOut := func(own machine.Address) bool { return own.IP.IsGlobalUnicast() && podnet.LeadsOut(own.Device) }
	for _, suits := range []func(machine.Address) bool{
		func(own machine.Address) bool { return own.Default && own.IP != behindNAT },
		func(own machine.Address) bool {
			return leadsOut(own) && own.IP.Is4() && own.IP != behindNAT && hasNAT(all)
		},
		func(own machine.Address) bool { return own.Default },
		leadsOut,
	} {
		if i := slices.IndexFunc(all, suits); i >= 0 {
			return all[i].IP
		}
	}
	return none
}

func hasNAT(all []machine.Address) bool {
	return slices.ContainsFunc(all, func(own machine.Address) bool { return own.IP == behindNAT })
}

// AddressTowardsAPI returns this machine's address on the way to KUBERNETES_MASTER_NAME, in the IP family of like.
// It is not valid where that way says nothing, as with a relay on loopback.
func AddressTowardsAPI(ctx context.Context, m *machine.Machine, env *kubeenv.Env, like netip.Addr) (none netip.Addr) {
	if env.APIServerHost == "" {
		return none
	}
	source, server, err := dialAPI(ctx, m, env, "udp", like)
	if err != nil || !source.IsGlobalUnicast() || siteLocal.Contains(source) || source == behindNAT {
		return none
	}
	all := m.Kernel.Addresses()
	i := slices.IndexFunc(all, func(own machine.Address) bool { return own.IP == source })
	if i < 0 || !podnet.LeadsOut(all[i].Device) {
		return none
	} else if source != server {
		return source
	}
	// The name is this machine's, but perhaps as an address that moves between control planes. Such a one is
	// added after the interface's own.
	for _, own := range all {
		if own.Device == all[i].Device && own.Subnet.Contains(server) && !own.Subnet.IsSingleIP() {
			return own.IP
		}
	}
	return none
}

func dialAPI(
	ctx context.Context, m *machine.Machine, env *kubeenv.Env, protocol string, like netip.Addr,
) (source, server netip.Addr, err error) {
	family := "6"
	if like.Is4() {
		family = "4"
	}
	err = machine.Briefly(ctx, func(ctx context.Context) (err error) {
		source, server, err = m.Kernel.Dial(ctx, protocol+family, strings.TrimPrefix(NamedServer(env), "https://"))
		return err
	})
	return source, server, err
}

// networksInUse returns what a new cluster's default ranges must avoid.
func networksInUse(m *machine.Machine, resolvers []netip.Addr) (inUse []netip.Prefix) {
	for _, network := range podnet.HostNetworks(m) {
		inUse = append(inUse, network.To)
	}
	for _, resolver := range slices.Concat(resolvers, Nameservers(m, "")) {
		inUse = append(inUse, netip.PrefixFrom(resolver, resolver.BitLen()))
	}
	return inUse
}
