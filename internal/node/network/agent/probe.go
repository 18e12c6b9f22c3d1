package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/network/netfilter"
	"hyperpack/internal/node/network/netpolicy"
	"hyperpack/internal/node/network/netroute"
	"hyperpack/internal/node/network/traffic"
)

const (
	// maxProbed nodes follow each node by name. So every node is probed by some, however large the cluster.
	maxProbed  = 8
	maxOffered = 3
)

// responder answers other nodes' probes at this node's addresses in its pod ranges.
type responder struct {
	listeners map[netip.Addr]net.Listener
	// openPorts are the bridge's ports whose pods no policy isolates.
	openPorts atomic.Pointer[[]netfilter.Port]
}

// listenAt moves the responder to these pod ranges.
func (a *Agent) listenAt(ctx context.Context, ranges []netip.Prefix) error {
	listeners := a.responder.listeners
	for address, listener := range listeners {
		if !slices.ContainsFunc(ranges, func(each netip.Prefix) bool { return netroute.Gateway(each) == address }) {
			listener.Close()
			delete(listeners, address)
		}
	}
	for _, podRange := range ranges {
		address := netroute.Gateway(podRange)
		if listeners[address] != nil {
			continue
		}
		listener, err := a.system.Listen(ctx, netip.AddrPortFrom(address, builtin.AgentPort))
		if err != nil {
			return fmt.Errorf("cannot answer other nodes' probes: %w", err)
		}
		listeners[address] = listener
		go traffic.Serve(listener, a.isGateway, func() []netip.Addr { return a.openPods(podRange) })
	}
	return nil
}

func (a *Agent) isGateway(address netip.Addr) bool {
	return slices.ContainsFunc(a.cluster.nodes.list(), func(node *netroute.Node) bool { return node.GatewayLike(address) == address })
}

func (r *responder) offer(network netfilter.Network) {
	open := slices.DeleteFunc(slices.Clone(network.Ports), func(port netfilter.Port) bool {
		if network.Policy == nil {
			return false
		}
		ingress := network.Policy.Sides[netpolicy.Ingress]
		policies, known := ingress.Pods[port.Addresses[0]]
		return ingress.Guarded && (!known || len(policies) > 0)
	})
	r.openPorts.Store(&open)
}

// openPods returns a few addresses in a range at which a probe must get an answer.
func (a *Agent) openPods(podRange netip.Prefix) (addresses []netip.Addr) {
	for _, port := range *cmp.Or(a.responder.openPorts.Load(), new([]netfilter.Port)) {
		if len(addresses) == maxOffered {
			break
		}
		// A lease may outlive its pod.
		if _, err := a.system.Kernel.LinkByName(port.Name); err == nil {
			if i := slices.IndexFunc(port.Addresses, podRange.Contains); i >= 0 {
				addresses = append(addresses, port.Addresses[i])
			}
		}
	}
	return addresses
}

func (a *Agent) serveProbe(w http.ResponseWriter, request *http.Request) {
	select {
	case a.probing <- struct{}{}:
		defer func() { <-a.probing }()
	case <-request.Context().Done():
		return
	}
	targets, err := a.targets()
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_ = json.NewEncoder(w).Encode(traffic.Run(request.Context(), targets)) // It fails only if the caller has left.
}

func (a *Agent) targets() (targets []traffic.Target, err error) {
	if _, err := a.routes.report(); err != nil || a.options.Mode == netroute.None {
		return nil, err
	}
	self, err := a.self()
	if err != nil {
		return nil, err
	}
	uplink, err := netroute.Uplink(a.system.Kernel, self.Addresses[0])
	if err != nil {
		return nil, err
	}
	for _, peer := range probed(self, a.cluster.nodes.list()) {
		address, err := peer.AddressLike(self.Addresses[0])
		if err != nil || slices.Contains(self.Addresses, address) {
			continue
		}
		target := traffic.Target{Node: peer.Name, Kubelet: netip.AddrPortFrom(address, peer.KubeletPort), Uplink: uplink.Name, MTU: uplink.MTU}
		if a.options.Mode == netroute.VXLAN {
			target.Tunnel, target.Offload = netip.AddrPortFrom(address, a.options.Port), a.options.Offload
			target.Overhead = netroute.Overhead(address)
		}
		for _, own := range self.PodRanges {
			target.From, target.To = netroute.Gateway(own), netip.AddrPortFrom(peer.GatewayLike(own.Addr()), builtin.AgentPort)
			if target.To.IsValid() {
				targets = append(targets, target)
			}
		}
	}
	return targets, nil
}

// probed returns the nodes that follow self by name, of those that should answer.
func probed(self *netroute.Node, nodes []*netroute.Node) []*netroute.Node {
	nodes = slices.DeleteFunc(nodes, func(node *netroute.Node) bool { return node.Name == self.Name || !node.AnswersProbes })
	slices.SortFunc(nodes, func(a, b *netroute.Node) int { return cmp.Compare(a.Name, b.Name) })
	next, _ := slices.BinarySearchFunc(nodes, self.Name, func(node *netroute.Node, name string) int { return cmp.Compare(node.Name, name) })
	return slices.Concat(nodes[next:], nodes[:next])[:min(len(nodes), maxProbed)]
}
