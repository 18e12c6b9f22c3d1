package balancer

import (
	"context"
	"net/netip"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Both are far above the size of any etcd cluster.
const maxListed, maxFormer = 32, 8

// Known is the API servers that a worker knows of.
type Known state.KnownServers

// loadKnown returns what was saved under this address. The result is usable even with an error.
func loadKnown(m *machine.Machine, given string) (Known, error) {
	known, err := state.BalancerFile.Read(m)
	if err != nil || known.Given != given {
		return Known{Given: given}, err
	}
	return Known(known), nil
}

// with returns what is known once the cluster lists these servers.
func (k Known) with(listed []string) Known {
	// The only server takes itself off the list when it stops.
	if len(listed) == 0 {
		return k
	}
	next := Known{Given: k.Given, Listed: listed, Revision: k.Revision}
	for _, address := range slices.Concat(k.Listed, k.Former) {
		if !slices.Contains(listed, address) && len(next.Former) < maxFormer {
			next.Former = append(next.Former, address)
		}
	}
	return next
}

// listServers returns the API servers that the cluster lists, sorted. kube-proxy may list their EndpointSlice, but not get it.
func listServers(ctx context.Context, client *kube.Client) (all []string, err error) {
	list, err := kube.Of[discoveryv1.EndpointSlice](client, metav1.NamespaceDefault).All(ctx, metav1.ListOptions{FieldSelector: "metadata.name=kubernetes"})
	for _, slice := range list {
		if len(slice.Ports) == 0 || slice.Ports[0].Port == nil {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			for _, text := range endpoint.Addresses {
				if ip, err := netip.ParseAddr(text); err == nil {
					all = append(all, netip.AddrPortFrom(ip, uint16(*slice.Ports[0].Port)).String())
				}
			}
		}
	}
	slices.Sort(all)
	all = slices.Compact(all)
	return all[:min(len(all), maxListed)], err
}
