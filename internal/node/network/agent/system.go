package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/knftables"

	"hyperpack/internal/node/network/netfilter"
	"hyperpack/internal/node/network/netroute"
	"hyperpack/internal/node/network/netwatch"
	"hyperpack/internal/node/network/traffic"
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
	// Inspect and Guard are netfilter's, and Listen is traffic's.
	Inspect func(table string) netfilter.Inspector
	Listen  func(context.Context, netip.AddrPort) (net.Listener, error)
	Guard   func(bridge string) (release func(), err error)
	// Watch tells of changes to the routes and to the rules, until the context ends.
	Watch func(ctx context.Context, routes, rules func()) error
	// EndFlows forgets the connections that match, in the IP families of the ranges.
	EndFlows func([]netip.Prefix, netlink.CustomConntrackFilter) error
}

// Live returns the system of this process's network namespace.
func Live(notef func(string, ...any), displaced func() error) System {
	return System{
		Root: "/", Notef: notef, Displaced: displaced,
		Kernel:      netroute.Live(),
		OpenTable:   func(name string) (knftables.Interface, error) { return knftables.New(netfilter.FamilyOf(name), name) },
		RemoveTable: netfilter.Remove, Guard: netfilter.Guard, Inspect: netfilter.Inspect,
		Listen: traffic.Listen, Watch: watchKernel, EndFlows: endFlows,
	}
}

func watchKernel(ctx context.Context, routes, rules func()) error {
	var watches errgroup.Group
	watches.Go(func() error {
		return netwatch.Nftables(ctx, func(table, _ string) bool { return slices.Contains(netfilter.Tables, table) }, rules)
	})
	watches.Go(func() error {
		return netwatch.Links(ctx, func(device string) bool { return !strings.HasPrefix(device, "veth") }, routes)
	})
	watches.Go(func() error { return netwatch.Neighbours(ctx, netroute.Device, routes) })
	return watches.Wait()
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
