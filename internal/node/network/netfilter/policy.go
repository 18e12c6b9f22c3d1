package netfilter

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/knftables"

	"hyperpack/internal/node/network/netpolicy"
)

// direction is how rules spell one side of a policy.
type direction struct {
	name string
	// device and own match the pod of this node, and peer the other end.
	device, own, peer string
	priority          knftables.BaseChainPriority
}

// Each direction has a base chain, so that what one accepts still meets the other. They are on the forward hook:
// there a Service's address is already that of a pod, no source is masqueraded yet, and the node's own traffic,
// which is always allowed, does not pass. br_netfilter brings there what goes between pods of one bridge.
var directions = [...]direction{
	netpolicy.Egress:  {"egress", "iifname", "saddr", "daddr", knftables.FilterPriority + "-2"},
	netpolicy.Ingress: {"ingress", "oifname", "daddr", "saddr", knftables.FilterPriority + "-1"},
}

func (t *Table) addPolicy(network Network) {
	for i, side := range network.Policy.Sides {
		if !side.Guarded {
			continue
		}
		d := directions[i]
		base := t.addChain(d.name, "", &hook{knftables.FilterType, knftables.ForwardHook, d.priority})
		// Only a connection's first packet goes further, so the number of policies costs no throughput.
		base.add("ct state established,related accept")
		base.add(d.device, "!=", strconv.Quote(network.Bridge), "accept")
		base.add("icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } ip6 hoplimit 255 accept")
		var used []family
		for _, own := range network.NodeRanges {
			f := familyOf(own.Addr())
			used = append(used, f)
			t.addPods(base, d, f, side)
		}
		base.add("drop")
		for name, rules := range side.Policies {
			c := t.addChain(nameFor(d.name+"-policy", name), name, nil)
			for _, rule := range rules {
				for _, f := range used {
					t.addRule(c, d, f, rule, network.Policy)
				}
			}
			// A rule that names no address is the same for both families.
			c.rules = slices.Compact(c.rules)
		}
	}
}

// addPods sends each pod's connections to a chain that it shares with those that have the same policies.
func (t *Table) addPods(base *chain, d direction, f family, side netpolicy.Side) {
	itself := &set{keyLike: f.header + " saddr . " + f.header + " daddr", elements: map[string]string{}}
	pods := &set{keyLike: f.header + " saddr", verdicts: true, elements: map[string]string{}}
	for address, policies := range side.Pods {
		if familyOf(address) != f {
			continue
		}
		key := address.String()
		if len(policies) == 0 {
			pods.elements[key] = "accept"
			continue
		}
		name := nameFor(d.name+"-pods", strings.Join(policies, " "))
		itself.elements[key+" . "+key], pods.elements[key] = "", "goto "+name
		if t.chains[name] == nil {
			c := t.addChain(name, "", nil)
			for _, policy := range policies {
				c.add("jump", nameFor(d.name+"-policy", policy))
			}
			c.add("drop")
		}
	}
	itselfName, podsName := d.name+"-itself-"+f.suffix, d.name+"-pods-"+f.suffix
	t.sets[itselfName], t.sets[podsName] = itself, pods
	base.add(f.header, "saddr .", f.header, "daddr @"+itselfName, "accept")
	base.add(f.header, d.own, "vmap @"+podsName)
}

func (t *Table) addRule(c *chain, d direction, f family, rule netpolicy.Rule, policy *netpolicy.Enforcement) {
	var words []string
	switch peer := rule.Peer; {
	case peer.Group != "":
		words = append(words, f.header, d.peer, t.addressSet(f, nameFor("peers", peer.Group), peer.Group, policy.Groups[peer.Group]))
	case peer.Block.IsValid():
		if familyOf(peer.Block.Addr()) != f {
			return
		}
		words = append(words, f.header, d.peer, peer.Block.String())
		if len(peer.Except) > 0 {
			words = append(words, f.header, d.peer, "!=", list(peer.Except, netip.Prefix.String))
		}
	}
	if ports := rule.Ports; ports.Protocol != "" {
		protocol := strings.ToLower(string(ports.Protocol))
		if ports.Named != "" {
			words = append(words, f.header, "daddr .", protocol, "dport", t.portSet(f, ports.Named, policy.NamedPorts[ports.Named]))
		} else {
			words = append(words, protocol, "dport", list(ports.Ranges, portRange))
		}
	}
	c.add(append(words, "accept")...)
}

// portSet is addressSet for addresses with ports.
func (t *Table) portSet(f family, key string, ports []netip.AddrPort) string {
	name := nameFor("ports", key) + "-" + f.suffix
	if t.sets[name] == nil {
		elements := map[string]string{}
		for _, port := range ports {
			if familyOf(port.Addr()) == f {
				elements[fmt.Sprintf("%s . %d", port.Addr(), port.Port())] = ""
			}
		}
		t.sets[name] = &set{keyLike: f.header + " daddr . th dport", comment: key, elements: elements}
	}
	return "@" + name
}

func portRange(r netpolicy.Range) string {
	if r.First == r.Last {
		return strconv.Itoa(r.First)
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

func list[T any](items []T, spell func(T) string) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = spell(item)
	}
	if len(words) == 1 {
		return words[0]
	}
	return "{ " + strings.Join(words, ", ") + " }"
}
