// Package netfilter keeps the pod network's nftables tables, which masquerade what leaves the cluster, guard the
// tunnel and the bridge, and enforce NetworkPolicy. Plan decides what they hold, and a Keeper makes the kernel agree.
package netfilter

import (
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"strings"

	"sigs.k8s.io/knftables"

	"hyperpack/internal/node/network/netpolicy"
)

// The tables, as in `nft list table inet hyperkube`. NAT is apart because it must stay, when the rest is turned
// off, for the pods that were started without a rule of their own.
const (
	Filter = "hyperkube"
	NAT    = "hyperkube-nat"
	Ports  = "hyperkube-ports"
)

// Tables are those that Plan returns.
var Tables = []string{Filter, NAT, Ports}

// FamilyOf returns a table's family.
func FamilyOf(table string) knftables.Family {
	if table == Ports {
		return knftables.BridgeFamily
	}
	return knftables.InetFamily
}

// Network is what the tables follow from.
type Network struct {
	// Bridge is the device that the node's pods are on.
	Bridge                    string
	ClusterRanges, NodeRanges []netip.Prefix
	// TunnelPort is 0 where there is no tunnel. TunnelPeers are who may send into it.
	TunnelPort  uint16
	TunnelPeers []netip.Addr
	// Routed are the addresses and pod ranges of the nodes that have no end of the tunnel, and so come by the operator's routes.
	Routed []netip.Prefix
	// Ports are those of the bridge whose pods are known.
	Ports []Port
	// Policy is nil where NetworkPolicy is not enforced.
	Policy *netpolicy.Enforcement
}

// Table is a table's contents, by name.
type Table struct {
	chains map[string]*chain
	sets   map[string]*set
}

type chain struct {
	// hook is that of a base chain. It never changes under one name, nor does a set's type.
	hook    *hook
	comment string
	rules   []string
}

type hook struct {
	kind     knftables.BaseChainType
	at       knftables.BaseChainHook
	priority knftables.BaseChainPriority
}

// set is a map if verdicts is true. Otherwise the values of its elements are empty.
type set struct {
	// keyLike is an expression of the key's type. Given a type by name, our nft stores what crashes a host's older one.
	keyLike, comment string
	verdicts         bool
	elements         map[string]string
}

// Plan returns each table by its name.
func Plan(network Network) map[string]*Table {
	nat, filter, ports := newTable(), newTable(), newTable()
	nat.addMasquerade(network)
	ports.addPorts(network)
	filter.addSources(network)
	filter.addPass(network)
	if network.TunnelPort != 0 {
		filter.addTunnelGuard(network)
		filter.addNeighbourGuard(network)
	}
	if network.Policy != nil {
		filter.addPolicy(network)
	}
	return map[string]*Table{NAT: nat, Filter: filter, Ports: ports}
}

func newTable() *Table { return &Table{map[string]*chain{}, map[string]*set{}} }

func (c *chain) add(words ...string) {
	c.rules = append(c.rules, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
}

func (t *Table) addChain(name, comment string, hook *hook) *chain {
	t.chains[name] = &chain{hook: hook, comment: comment}
	return t.chains[name]
}

// family is how nftables spells the parts of a rule for IPv4 or for IPv6.
type family struct{ header, suffix string }

var (
	ipv4     = family{"ip", "4"}
	ipv6     = family{"ip6", "6"}
	families = []family{ipv4, ipv6}
)

func familyOf(address netip.Addr) family {
	if address.Is4() {
		return ipv4
	}
	return ipv6
}

// addressSet returns a reference to the set of those addresses that are of the family, and makes it on first use.
func (t *Table) addressSet(f family, name, comment string, addresses []netip.Addr) string {
	name += "-" + f.suffix
	if t.sets[name] == nil {
		elements := map[string]string{}
		for _, address := range addresses {
			if familyOf(address) == f {
				elements[address.String()] = ""
			}
		}
		t.sets[name] = &set{keyLike: f.header + " saddr", comment: comment, elements: elements}
	}
	return "@" + name
}

// nameFor makes a name from text that a user chose. The text itself goes only into a comment.
func nameFor(kind, text string) string {
	sum := sha256.Sum256([]byte(text))
	return kind + "-" + hex.EncodeToString(sum[:10])
}

// comment returns as much of the text as nftables takes, without what it would read as syntax.
func comment(text string) *string {
	if text == "" {
		return nil
	}
	text = strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || r == '"' || r == '\\' {
			return '?'
		}
		return r
	}, text)
	text = text[:min(len(text), knftables.CommentLengthMax-1)]
	return &text
}
