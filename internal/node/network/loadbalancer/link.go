package loadbalancer

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// link sends the packets about one address on one interface.
type link interface {
	mac() net.HardwareAddr
	probe() error
	announce() error
	answer(question message) error
	close()
}

// opener opens a link, which puts what it receives into heard.
type opener func(device string, ip netip.Addr, heard chan<- message) (link, error)

// packetLink is a packet socket. The host's firewall does not see its packets.
type packetLink struct {
	protocol protocol
	device   *net.Interface
	// etherType is in network byte order.
	etherType uint16
	socket    *os.File
	// membership keeps the interface, and a switch that snoops, in an IPv6 address's multicast group.
	membership io.Closer
}

// onlyNeighborDiscovery keeps all other IPv6 traffic from being copied to the socket.
var onlyNeighborDiscovery = []unix.SockFilter{
	{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: 6},
	{Code: unix.BPF_JMP | unix.BPF_JEQ, K: icmpv6, Jf: 4},
	{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: ipv6Header},
	{Code: unix.BPF_JMP | unix.BPF_JEQ, K: solicitation, Jt: 1},
	{Code: unix.BPF_JMP | unix.BPF_JEQ, K: advertisement, Jf: 1},
	{Code: unix.BPF_RET, K: 128},
	{Code: unix.BPF_RET, K: 0},
}

func openLink(name string, ip netip.Addr, heard chan<- message) (link, error) {
	device, err := net.InterfaceByName(name)
	if err != nil {
		return nil, err
	} else if len(device.HardwareAddr) != len(broadcast) {
		return nil, errors.New("it is not an Ethernet interface")
	}
	// With protocol 0 the socket receives nothing until it is bound.
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	l := &packetLink{protocol: protocolFor(ip, device.HardwareAddr), device: device, socket: os.NewFile(uintptr(fd), name)}
	etherType := uint16(unix.ETH_P_ARP)
	if ip.Is6() {
		etherType = unix.ETH_P_IPV6
		filter := unix.SockFprog{Len: uint16(len(onlyNeighborDiscovery)), Filter: &onlyNeighborDiscovery[0]}
		var group *net.UDPConn
		if group, err = net.ListenMulticastUDP("udp6", device, &net.UDPAddr{IP: solicitedNode(ip).AsSlice()}); err == nil {
			l.membership, err = group, unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &filter)
		}
	}
	l.etherType = binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, etherType))
	if err := errors.Join(err, unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: l.etherType, Ifindex: device.Index})); err != nil {
		l.close()
		return nil, err
	}
	go l.receive(heard)
	return l, nil
}

// receive returns when the socket is closed.
func (l *packetLink) receive(heard chan<- message) {
	raw, err := l.socket.SyscallConn()
	for buffer := make([]byte, 128); err == nil; {
		err = raw.Read(func(fd uintptr) bool {
			n, from, failure := unix.Recvfrom(int(fd), buffer, 0)
			if sender, ok := from.(*unix.SockaddrLinklayer); ok && failure == nil && sender.Pkttype != unix.PACKET_OTHERHOST {
				if m, relevant := l.protocol.parse(buffer[:n], sender.Addr[:len(broadcast)]); relevant {
					select {
					case heard <- m:
					default: // In a flood, drop packets as the kernel would.
					}
				}
			}
			return !errors.Is(failure, unix.EAGAIN)
		})
	}
}

func (l *packetLink) send(f frame) error {
	raw, err := l.socket.SyscallConn()
	if err != nil {
		return err
	}
	to := &unix.SockaddrLinklayer{Protocol: l.etherType, Ifindex: l.device.Index, Halen: uint8(len(f.to))}
	copy(to.Addr[:], f.to)
	var failure error
	err = raw.Control(func(fd uintptr) { failure = unix.Sendto(int(fd), f.data, 0, to) })
	return errors.Join(err, failure)
}

func (l *packetLink) mac() net.HardwareAddr  { return l.device.HardwareAddr }
func (l *packetLink) probe() error           { return l.send(l.protocol.probe()) }
func (l *packetLink) announce() error        { return l.send(l.protocol.announce()) }
func (l *packetLink) answer(m message) error { return l.send(l.protocol.answer(m)) }

func (l *packetLink) close() {
	if _ = l.socket.Close(); l.membership != nil {
		_ = l.membership.Close()
	}
}
