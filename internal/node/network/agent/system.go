package agent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/vishvananda/netlink"
	"sigs.k8s.io/knftables"

	"hyperpack/internal/node/network/netfilter"
	"hyperpack/internal/node/network/netroute"
)

// System is all that the agent touches on its node.
type System struct {
	// Root is where it finds /proc and the CNI's files.
	Root  string
	Notef func(format string, a ...any)
	// Displaced says why the node's pods are not on our bridge, if they are not. The agent then withdraws.
	Displaced func() error

	Kernel      netroute.Kernel
	OpenTable   func(name string) (knftables.Interface, error)
	RemoveTable func(name string) error
	// Guard and WatchTables are netfilter's Guard and Watch.
	Guard       func(bridge string) (release func(), err error)
	WatchTables func(ctx context.Context, damaged func()) error
	// EndFlows forgets the connections that match, in the IP families of the ranges.
	EndFlows func([]netip.Prefix, netlink.CustomConntrackFilter) error
}

// Live returns the system of this process's network namespace.
func Live(notef func(string, ...any), displaced func() error) System {
	return System{
		Root: "/", Notef: notef, Displaced: displaced,
		Kernel:      &netlink.Handle{},
		OpenTable:   func(name string) (knftables.Interface, error) { return knftables.New(netfilter.FamilyOf(name), name) },
		RemoveTable: netfilter.Remove, Guard: netfilter.Guard, WatchTables: netfilter.Watch, EndFlows: endFlows,
	}
}

// Withdraw removes the routes, the tunnel and the policies. Masquerading stays, for the pods that still run.
func (s System) Withdraw() error {
	return errors.Join(netroute.Apply(s.Kernel, netroute.Wanted{}), s.removeFilters())
}

// forwards says why the kernel does not route these pods' packets.
func (s System) forwards(podRanges []netip.Prefix) error {
	return s.needSysctl(podRanges, "net.ipv4.ip_forward", "net.ipv6.conf.all.forwarding", "pods reach nothing beyond this node")
}

// enforces says what gets past the policies.
func (s System) enforces(podRanges []netip.Prefix) error {
	if _, err := s.Kernel.LinkByName("kube-ipvs0"); err == nil {
		return errors.New("kube-proxy's ipvs mode takes Services' traffic past NetworkPolicy; " +
			"set KUBE_PROXY_MODE to nftables or iptables, and reboot")
	}
	return s.needSysctl(podRanges, "net.bridge.bridge-nf-call-iptables", "net.bridge.bridge-nf-call-ip6tables",
		"NetworkPolicy is not enforced between this node's pods")
}

func (s System) needSysctl(podRanges []netip.Prefix, forIPv4, forIPv6, otherwise string) error {
	for _, podRange := range podRanges {
		name := forIPv6
		if podRange.Addr().Is4() {
			name = forIPv4
		}
		value, _ := os.ReadFile(filepath.Join(s.Root, "proc/sys", strings.ReplaceAll(name, ".", "/")))
		if strings.TrimSpace(string(value)) != "1" {
			return fmt.Errorf("%s, since the sysctl %s is not 1; run `hyperkube node configure`", otherwise, name)
		}
	}
	return nil
}
