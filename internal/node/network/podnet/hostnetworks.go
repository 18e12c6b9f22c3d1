package podnet

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"hyperpack/internal/node/machine"
)

// podDevices begin the names of the interfaces that a pod network makes: ours, or one that a reset left behind.
var podDevices = []string{Device, "hyperkube-", "kube-", "flannel", "cali", "tunl0", "vxlan.calico", "cilium_", "weave", "nodelocaldns"}

func isPodDevice(name string) bool {
	return slices.ContainsFunc(podDevices, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// LeadsOut reports whether an interface may lead to other machines, and not only to this one's containers.
func LeadsOut(device string) bool {
	return device != "lo" && !isPodDevice(device) &&
		!slices.ContainsFunc([]string{"docker", "podman", "cni-podman", "nerdctl", "virbr", "lxdbr", "lxcbr", "incusbr"},
			func(prefix string) bool { return strings.HasPrefix(device, prefix) })
}

// HostNetwork is a network that the host uses, and would lose to a cluster's range that overlapped it.
type HostNetwork struct {
	machine.Route
	// Connected says that the host has an address there. Otherwise it only has a route.
	Connected bool
}

func (n HostNetwork) String() string {
	if n.Connected {
		return fmt.Sprintf("this machine's network %s on %s", n.To, n.Device)
	}
	return fmt.Sprintf("this machine's route to %s on %s", n.To, n.Device)
}

// HostNetworks lists them, the connected ones first.
func HostNetworks(m *machine.Machine) (networks []HostNetwork) {
	for _, own := range m.Kernel.Addresses() {
		if own.IP.IsGlobalUnicast() && own.Subnet.IsValid() && !isPodDevice(own.Device) {
			networks = append(networks, HostNetwork{machine.Route{To: own.Subnet, Device: own.Device}, true})
		}
	}
	for _, route := range m.Kernel.Routes() {
		// A VPN overrides the default route with two halves of it.
		const widest = 8
		if route.To.Bits() >= widest && !isPodDevice(route.Device) {
			networks = append(networks, HostNetwork{Route: route})
		}
	}
	return networks
}

// Collision returns the first network that a cluster's range would cut the host off from.
//
// A route counts only where the range covers it: a wider one, such as 10.0.0.0/8, says nothing of what is in use.
// One to just the range with no gateway is how a host with no default route reaches Services.
func Collision(networks []HostNetwork, clusterRange netip.Prefix) (HostNetwork, bool) {
	for _, n := range networks {
		covered := n.To.Bits() > clusterRange.Bits() || n.To == clusterRange && n.Via.IsValid()
		if n.To.Overlaps(clusterRange) && (n.Connected || covered) {
			return n, true
		}
	}
	return HostNetwork{}, false
}

// OnlyConnected leaves out the routes.
func OnlyConnected(networks []HostNetwork) []HostNetwork {
	return slices.DeleteFunc(slices.Clone(networks), func(n HostNetwork) bool { return !n.Connected })
}
