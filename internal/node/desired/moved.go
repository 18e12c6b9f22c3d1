package desired

import (
	"net/netip"
	"slices"
	"time"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// maxFormer is how many earlier addresses a node remembers, besides those that its kube-env names.
const maxFormer = 4

// recordedAddress is empty where kubeadm has written the node's address into files of its own.
func recordedAddress(m *machine.Machine, env *kubeenv.Env) (none state.Address) {
	if ProfileFor(env).ByKubeadm || !state.NodeFile.Exists(m) {
		return none
	}
	record, _ := state.AddressFile.Read(m) // A damaged record is written again.
	return record
}

func findAddress(m *machine.Machine, ip netip.Addr) (machine.Address, bool) {
	all := m.Kernel.Addresses()
	if i := slices.IndexFunc(all, func(own machine.Address) bool { return own.IP == ip }); i >= 0 {
		return all[i], true
	}
	return machine.Address{}, false
}

// lostAddresses returns those that the node has had, and that the machine does not have now.
func lostAddresses(m *machine.Machine, record state.Address) []netip.Addr {
	return slices.DeleteFunc(append([]netip.Addr{record.IP}, record.Former...), func(ip netip.Addr) bool {
		_, has := findAddress(m, ip)
		return has || !ip.IsValid()
	})
}

// successor returns the recorded address while the machine has it, and else the one that has taken its place: a new
// one of the same family, on the same interface. Any other may be on a network that the node was kept from on purpose.
func successor(m *machine.Machine, record state.Address) (next netip.Addr) {
	if _, has := findAddress(m, record.IP); has {
		return record.IP
	}
	for _, own := range m.Kernel.Addresses() {
		// One with no subnet is likely to float between machines.
		fits := own.Device == record.Device && own.IP.Is4() == record.IP.Is4() && own.IP.IsGlobalUnicast() && !own.Subnet.IsSingleIP() &&
			!siteLocal.Contains(own.IP) && !slices.Contains(record.Others, own.IP)
		if fits && (!next.IsValid() || own.Default) {
			next = own.IP
		}
	}
	return next
}

// AddressRecord returns the record to leave on a node that takes this address. It is the stored one while no interface has it.
func AddressRecord(m *machine.Machine, env *kubeenv.Env, ip netip.Addr, now time.Time) (stored, next state.Address) {
	stored = recordedAddress(m, env)
	own, has := findAddress(m, ip)
	if !has || ProfileFor(env).ByKubeadm {
		return stored, stored
	}
	next = state.Address{IP: ip, Device: own.Device, Former: stored.Former, Moved: stored.Moved}
	for _, other := range m.Kernel.Addresses() {
		if other.Device == own.Device && other.IP != ip && other.IP.Is4() == ip.Is4() && other.IP.IsGlobalUnicast() {
			next.Others = append(next.Others, other.IP)
		}
	}
	if stored.IP == ip && stored.Device == own.Device {
		// An address that comes later may be the successor, added before the old one is taken away.
		next.Others = stored.Others
	}
	if stored.IP == ip || !stored.IP.IsValid() {
		return stored, next
	}
	next.Former, next.Moved = nil, now.UTC().Truncate(time.Second)
	for _, former := range append([]netip.Addr{stored.IP}, stored.Former...) {
		if named := former == env.NodeIP || former.String() == env.APIServerHost; former != ip && (named || len(next.Former) < maxFormer) {
			next.Former = append(next.Former, former)
		}
	}
	return stored, next
}
