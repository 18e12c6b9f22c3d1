package loadbalancer

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/kube"
)

// notYet is the problem of every new Service, for a moment.
const notYet = "no Ready node offers an address for it yet"

// assignment is what one Service gets. It may have addresses and a problem, such as a port that one node uses.
type assignment struct {
	service   *corev1.Service
	addresses []netip.Addr
	problems  []string
	// works is false if no address answers.
	works bool
}

func (a *assignment) problem(format string, args ...any) {
	a.problems = append(a.problems, fmt.Sprintf(format, args...))
}

func nameOf(service *corev1.Service) string { return service.Namespace + "/" + service.Name }

// families returns, for each of the Service's address families, whether it is IPv4.
func families(service *corev1.Service) (ipv4 []bool) {
	for _, family := range service.Spec.IPFamilies {
		ipv4 = append(ipv4, family == corev1.IPv4Protocol)
	}
	return ipv4
}

// assign chooses the addresses of our Services. Its result depends only on its input, so control planes need no leader.
func assign(ours []*corev1.Service, all []corev1.Service, nodes []corev1.Node, ranges builtin.AddressRanges) []assignment {
	assignments := make([]assignment, len(ours))
	for i, service := range ours {
		assignments[i].service = service
	}
	// A Service keeps what it has. After that, the older one comes first.
	waits := func(s *corev1.Service) int { return 1 - min(len(s.Status.LoadBalancer.Ingress), 1) }
	slices.SortFunc(assignments, func(a, b assignment) int {
		return cmp.Or(cmp.Compare(waits(a.service), waits(b.service)),
			a.service.CreationTimestamp.Compare(b.service.CreationTimestamp.Time), cmp.Compare(nameOf(a.service), nameOf(b.service)))
	})
	if len(ranges) == 0 {
		assignNodeAddresses(assignments, all, nodes)
	} else {
		assignFloating(assignments, all, nodes, ranges)
	}
	return assignments
}

func nodeAddresses(node *corev1.Node) (addresses []netip.Addr) {
	for _, address := range node.Status.Addresses {
		if ip, err := netip.ParseAddr(address.Address); err == nil && address.Type == corev1.NodeInternalIP {
			addresses = append(addresses, ip)
		}
	}
	return addresses
}

func assignNodeAddresses(assignments []assignment, all []corev1.Service, nodes []corev1.Node) {
	taken := map[port]string{}
	for i := range all {
		for _, p := range all[i].Spec.Ports {
			taken[portOf(p.Protocol, p.NodePort)] = nameOf(&all[i])
		}
		taken[portOf(corev1.ProtocolTCP, all[i].Spec.HealthCheckNodePort)] = nameOf(&all[i])
	}
	for i := range assignments {
		a := &assignments[i]
		for _, p := range portsOf(a.service) {
			if other := taken[p]; other != "" && other != nameOf(a.service) {
				a.problem("the Service %s has port %s; change the port, or set %s", other, p, builtin.LoadBalancerRange.Name)
			}
		}
		if len(a.problems) > 0 {
			continue
		}
		for j := range nodes {
			a.addNode(&nodes[j])
		}
		if a.works = len(a.addresses) > 0; a.works {
			for _, p := range portsOf(a.service) {
				taken[p] = nameOf(a.service)
			}
		} else if len(a.problems) == 0 {
			a.problems = []string{notYet}
		}
	}
}

// addNode adds a node's addresses only once that node has said that each port is free.
func (a *assignment) addNode(node *corev1.Node) {
	wanted := a.service.Spec.LoadBalancerIP
	addresses := slices.DeleteFunc(nodeAddresses(node), func(ip netip.Addr) bool {
		return !slices.Contains(families(a.service), ip.Is4()) || wanted != "" && wanted != ip.String()
	})
	if kube.NotReady(node) != nil || len(addresses) == 0 {
		return
	}
	said := reportOf(node)
	for _, p := range portsOf(a.service) {
		if user, checked := said.Ports[p]; !checked {
			return
		} else if user != "" {
			a.problem("on %s, port %s is %s; change the port, or set %s", node.Name, p, user, builtin.LoadBalancerRange.Name)
			return
		}
	}
	a.addresses = append(a.addresses, addresses...)
}

// pool is the range, with the reason why each used address is not free.
type pool struct {
	ranges builtin.AddressRanges
	taken  map[netip.Addr]string
}

func assignFloating(assignments []assignment, all []corev1.Service, nodes []corev1.Node, ranges builtin.AddressRanges) {
	p := pool{ranges, map[netip.Addr]string{}}
	for i := range all {
		if !wrote(&all[i], "ingress") {
			for _, ip := range addressesOf(&all[i]) {
				p.taken[ip] = "the Service " + nameOf(&all[i])
			}
		}
	}
	for i := range nodes {
		for _, ip := range nodeAddresses(&nodes[i]) {
			p.taken[ip] = "the node " + nodes[i].Name
		}
	}
	// All keep their addresses before any gets the one that it asks for, and those come before the first free one.
	for _, candidates := range []func(*corev1.Service, bool) []netip.Addr{p.kept, p.requested, p.firstFree} {
		for i := range assignments {
			for _, ipv4 := range families(assignments[i].service) {
				p.take(&assignments[i], ipv4, candidates(assignments[i].service, ipv4))
			}
		}
	}
	for i := range assignments {
		p.explain(&assignments[i], nodes)
	}
}

func (p pool) take(a *assignment, ipv4 bool, candidates []netip.Addr) {
	for _, ip := range candidates {
		has := slices.ContainsFunc(a.addresses, func(own netip.Addr) bool { return own.Is4() == ipv4 })
		if !has && ip.Is4() == ipv4 && p.ranges.Contains(ip) && p.taken[ip] == "" {
			a.addresses, p.taken[ip] = append(a.addresses, ip), "the Service "+nameOf(a.service)
		}
	}
}

func (p pool) kept(service *corev1.Service, ipv4 bool) []netip.Addr {
	if wanted := p.requested(service, ipv4); wanted != nil && !slices.Contains(addressesOf(service), wanted[0]) {
		return nil
	}
	return addressesOf(service)
}

// requested returns the Service's loadBalancerIP if that is of this family, or is no address at all.
func (pool) requested(service *corev1.Service, ipv4 bool) []netip.Addr {
	if ip, err := netip.ParseAddr(service.Spec.LoadBalancerIP); service.Spec.LoadBalancerIP != "" && (err != nil || ip.Is4() == ipv4) {
		return []netip.Addr{ip}
	}
	return nil
}

func (p pool) firstFree(service *corev1.Service, ipv4 bool) []netip.Addr {
	if p.requested(service, ipv4) != nil {
		return nil
	}
	for ip := range p.ranges.All(ipv4) {
		// A block such as 192.0.2.240/28 ends with the LAN's broadcast address.
		if last := ip.As16()[15]; p.taken[ip] == "" && (!ipv4 || last != 0 && last != 255) {
			return []netip.Addr{ip}
		}
	}
	return nil
}

func (p pool) explain(a *assignment, nodes []corev1.Node) {
	slices.SortFunc(a.addresses, netip.Addr.Compare)
	key, wanted := builtin.LoadBalancerRange.Name, a.service.Spec.LoadBalancerIP
	switch ip, _ := netip.ParseAddr(wanted); {
	case len(a.addresses) > 0:
	case wanted == "":
		a.problem("%s has no free address of this Service's family; add one", key)
	case p.taken[ip] != "":
		a.problem("%s has the loadBalancerIP %s; choose another", p.taken[ip], wanted)
	default:
		a.problem("the loadBalancerIP %.50q is not in %s (%s); choose one that is", wanted, key, p.ranges)
	}
	for _, ip := range a.addresses {
		var troubles []string
		asked := 0
		for i := range nodes {
			if kube.NotReady(&nodes[i]) == nil {
				if asked++; reportOf(&nodes[i]).Addresses[ip] != "" {
					troubles = append(troubles, "on "+nodes[i].Name+", "+reportOf(&nodes[i]).Addresses[ip])
				}
			}
		}
		// One node that can hold the address is enough.
		if len(troubles) == 0 || len(troubles) < asked {
			a.works = true
		} else {
			a.problem("no node holds %s: %s", ip, troubles[0])
		}
	}
}
