package podnet

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/netroute"
)

// Bridge is the bridge and its pods, as the kernel has them.
type Bridge struct {
	Attachments []Attachment
	links       map[string]machine.Link
	// nat holds iptables' nat tables, if a pod has rules there.
	nat Firewall
	// agentMasquerades says that no pod needs a masquerading rule of its own.
	agentMasquerades bool
}

// ReadBridge looks at the attachments first: all that belongs to one exists before its record does.
func ReadBridge(ctx context.Context, m *machine.Machine) (b Bridge, err error) {
	b.Attachments = ReadAttachments(m.Root)
	b.agentMasquerades = m.Kernel.HasNetwork(machine.Masquerading)
	if slices.ContainsFunc(b.Attachments, func(a Attachment) bool { return len(a.HostPorts) > 0 || a.Masqueraded }) {
		b.nat = readTables(ctx, m, "nat")
	}
	b.links, err = m.Kernel.Links()
	return b, err
}

// Repair returns what gives the bridge and its ports their settings back. The first pod creates a missing bridge,
// so it is created here only if the node needs its address without any pod.
func (b Bridge) Repair(ranges []netip.Prefix, create bool) (actions []machine.Action) {
	var mtus []int
	for _, a := range b.Attachments {
		port, exists := b.links[a.Veth]
		if !exists || port.Master != Device || a.MTU == 0 {
			continue
		}
		if mtus = append(mtus, a.MTU); !port.Up || port.MTU != a.MTU {
			actions = append(actions, setLink{Name: a.Veth, MTU: a.MTU})
		}
	}
	bridge, exists := b.links[Device]
	if len(ranges) == 0 || !exists && !create {
		return actions
	}
	wanted := machine.Link{Name: Device}
	if len(mtus) > 0 && (bridge.MTU < slices.Min(mtus) || bridge.MTU > slices.Max(mtus)) {
		wanted.MTU = slices.Min(mtus)
	}
	intact := bridge.Up && wanted.MTU == 0 && len(bridge.Addresses) == len(ranges)
	for _, each := range ranges {
		address := netip.PrefixFrom(netroute.Gateway(each), each.Bits())
		wanted.Addresses = append(wanted.Addresses, address)
		intact = intact && slices.Contains(bridge.Addresses, address) && slices.Contains(bridge.Routes, each)
	}
	if !intact {
		actions = append(actions, setLink(wanted))
	}
	return actions
}

type setLink machine.Link

func (a setLink) String() string { return "set up the interface " + a.Name }

func (a setLink) Do(_ context.Context, m *machine.Machine) error {
	if err := m.Kernel.SetLink(machine.Link(a)); err != nil {
		return fmt.Errorf("setting up the interface %s: %w", a.Name, err)
	}
	return nil
}

// Damage says what a running pod has lost that only a new sandbox gives back. It is "" for a pod that is fine.
func (b Bridge) Damage(a Attachment, ranges []netip.Prefix) string {
	for _, address := range a.Addresses {
		if len(ranges) > 0 && !slices.ContainsFunc(ranges, func(each netip.Prefix) bool { return each.Contains(address) }) {
			return fmt.Sprintf("its address %s is not in the node's range", address)
		}
	}
	if a.Veth != "" && b.links[a.Veth].Master != Device {
		return "its interface is not on the bridge"
	}
	for _, address := range a.Addresses {
		// Rules that cannot be listed are not known to be missing.
		tables := slices.DeleteFunc(slices.Clone(b.nat), func(t table) bool { return t.ipv6 != address.Is6() })
		if len(tables) == 0 || slices.ContainsFunc(tables, func(t table) bool { return t.err != nil }) {
			continue
		}
		for _, port := range a.HostPorts {
			hostIP, _ := netip.ParseAddr(port.HostIP)
			applies := !hostIP.IsValid() || hostIP.Is6() == address.Is6()
			if applies && !slices.ContainsFunc(tables, func(t table) bool { return t.forwards(a.SandboxID, address, port) }) {
				return fmt.Sprintf("the iptables rules for its hostPort %d are missing", port.HostPort)
			}
		}
		masquerades := func(t table) bool { return t.count(t.chainFor("POSTROUTING", a.SandboxID), "-j MASQUERADE") > 0 }
		if a.Masqueraded && !b.agentMasquerades && !slices.ContainsFunc(tables, masquerades) {
			return "the iptables rule that masquerades it is missing"
		}
	}
	return ""
}

// forwards reports whether the table has all that the portmap plugin writes for a port.
func (t table) forwards(sandboxID string, address netip.Addr, port HostPort) bool {
	const dnat, mark, masquerade = "CNI-HOSTPORT-DNAT", "CNI-HOSTPORT-SETMARK", "CNI-HOSTPORT-MASQ"
	for _, shared := range [][2]string{
		{"PREROUTING", dnat}, {"OUTPUT", dnat}, {"POSTROUTING", masquerade}, {mark, "MARK"}, {masquerade, "MASQUERADE"},
	} {
		if t.count(shared[0], "-j "+shared[1]) == 0 {
			return false
		}
	}
	// Connections from the bridge are marked, and with IPv4 also those from loopback.
	marks := 2
	if address.Is6() {
		marks = 1
	}
	protocol, number := "-p "+strings.ToLower(port.Protocol), fmt.Sprint("--dport ", port.HostPort)
	chain := t.chainFor(dnat, sandboxID, protocol)
	return t.count(chain, protocol, number, "-j "+mark) >= marks &&
		t.count(chain, protocol, number, "--to-destination "+netip.AddrPortFrom(address, uint16(port.ContainerPort)).String()) > 0
}

// matching returns a chain's rules that have each of these phrases, as whole words.
func (t table) matching(chain string, phrases ...string) []string {
	return slices.DeleteFunc(t.in(chain), func(rule string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(rule+" ", " "+phrase+" ") })
	})
}

func (t table) count(chain string, phrases ...string) int { return len(t.matching(chain, phrases...)) }

// chainFor returns the chain to which a plugin sends a sandbox's packets. It names the sandbox in the rule's comment.
func (t table) chainFor(chain, sandboxID string, phrases ...string) string {
	for _, rule := range t.matching(chain, phrases...) {
		if strings.Contains(rule, sandboxID) {
			return rule[strings.LastIndex(rule, " ")+1:]
		}
	}
	return ""
}
