package loadbalancer

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
)

// message is an ARP or NDP packet about a floating address: a question for it, or a claim to have it.
type message struct {
	ip   netip.Addr
	asks bool
	// announces says that a claim was sent to everyone, unasked.
	announces bool
	// mac and from are the sender's. from is unspecified in a probe.
	mac  net.HardwareAddr
	from netip.Addr
}

// frame is a packet to send, without its Ethernet header.
type frame struct {
	to   net.HardwareAddr
	data []byte
}

// protocol is ARP (RFC 826 and 5227) or NDP (RFC 4861), for one address and this interface's MAC address.
type protocol interface {
	probe() frame
	announce() frame
	answer(question message) frame
	parse(data []byte, sender net.HardwareAddr) (message, bool)
}

func protocolFor(ip netip.Addr, mac net.HardwareAddr) protocol {
	if ip.Is4() {
		return arp{ip, mac}
	}
	return ndp{ip, mac}
}

type arp struct {
	ip  netip.Addr
	mac net.HardwareAddr
}

const arpRequest, arpReply = 1, 2

var (
	// arpHeader says Ethernet, IPv4 and their addresses' lengths, and holds the high byte of the operation.
	arpHeader = []byte{0, 1, 8, 0, 6, 4, 0}
	broadcast = net.HardwareAddr{255, 255, 255, 255, 255, 255}
)

func (a arp) packet(operation byte, from netip.Addr, toMAC net.HardwareAddr, to netip.Addr) []byte {
	return slices.Concat(arpHeader, []byte{operation}, a.mac, from.AsSlice(), toMAC, to.AsSlice())
}

func (a arp) probe() frame {
	return frame{broadcast, a.packet(arpRequest, netip.IPv4Unspecified(), make([]byte, 6), a.ip)}
}

func (a arp) announce() frame {
	return frame{broadcast, a.packet(arpRequest, a.ip, make([]byte, 6), a.ip)}
}

func (a arp) answer(question message) frame {
	return frame{question.mac, a.packet(arpReply, a.ip, question.mac, question.from)}
}

func (a arp) parse(data []byte, _ net.HardwareAddr) (message, bool) {
	if len(data) < 28 || !slices.Equal(data[:7], arpHeader) {
		return message{}, false
	}
	m := message{ip: a.ip, mac: slices.Clone(data[8:14]), from: netip.AddrFrom4([4]byte(data[14:18]))}
	targeted := data[7] == arpRequest && netip.AddrFrom4([4]byte(data[24:28])) == a.ip
	m.asks, m.announces = targeted && m.from != a.ip, targeted && m.from == a.ip
	return m, m.asks || m.from == a.ip
}

type ndp struct {
	ip  netip.Addr
	mac net.HardwareAddr
}

const (
	ipv6Header, icmpv6, hopLimit = 40, 58, 255
	solicitation, advertisement  = 135, 136
	solicitedFlag, overrideFlag  = 0x40, 0x20
	targetMACOption              = 2
)

// solicitedNode returns the multicast group in which an address is asked for.
func solicitedNode(ip netip.Addr) netip.Addr {
	group, own := netip.MustParseAddr("ff02::1:ff00:0").As16(), ip.As16()
	copy(group[13:], own[13:])
	return netip.AddrFrom16(group)
}

func multicastMAC(group netip.Addr) net.HardwareAddr {
	return append(net.HardwareAddr{0x33, 0x33}, group.AsSlice()[12:]...)
}

func (n ndp) packet(kind, flags byte, from, to netip.Addr, options ...byte) []byte {
	body := slices.Concat([]byte{kind, 0, 0, 0, flags, 0, 0, 0}, n.ip.AsSlice(), options)
	addresses := slices.Concat(from.AsSlice(), to.AsSlice())
	sum := uint32(len(body) + icmpv6)
	for word := range slices.Chunk(slices.Concat(addresses, body), 2) {
		sum += uint32(binary.BigEndian.Uint16(word))
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	binary.BigEndian.PutUint16(body[2:], ^uint16(sum))
	return slices.Concat([]byte{6 << 4, 0, 0, 0, 0, byte(len(body)), icmpv6, hopLimit}, addresses, body)
}

func (n ndp) advertise(flags byte, to netip.Addr) []byte {
	return n.packet(advertisement, flags, n.ip, to, append([]byte{targetMACOption, 1}, n.mac...)...)
}

func (n ndp) probe() frame {
	group := solicitedNode(n.ip)
	return frame{multicastMAC(group), n.packet(solicitation, 0, netip.IPv6Unspecified(), group)}
}

func (n ndp) announce() frame {
	all := netip.IPv6LinkLocalAllNodes()
	return frame{multicastMAC(all), n.advertise(overrideFlag, all)}
}

func (n ndp) answer(question message) frame {
	if question.from.IsUnspecified() {
		return n.announce()
	}
	return frame{question.mac, n.advertise(solicitedFlag|overrideFlag, question.from)}
}

func (n ndp) parse(data []byte, sender net.HardwareAddr) (message, bool) {
	if len(data) < ipv6Header+24 || data[6] != icmpv6 || data[7] != hopLimit || netip.AddrFrom16([16]byte(data[48:64])) != n.ip {
		return message{}, false
	}
	kind := data[ipv6Header]
	m := message{ip: n.ip, asks: kind == solicitation, mac: slices.Clone(sender), from: netip.AddrFrom16([16]byte(data[8:24]))}
	m.announces = kind == advertisement && data[ipv6Header+4]&solicitedFlag == 0
	return m, m.asks || kind == advertisement
}
