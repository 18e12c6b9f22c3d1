package netroute

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Live returns the Kernel of this process's network namespace.
func Live() Kernel { return live{&netlink.Handle{}} }

// live adds what package netlink lacks: the port of an entry in the forwarding database, and ethtool.
type live struct{ *netlink.Handle }

func remoteRequest(verb, flags, link int) *nl.NetlinkRequest {
	request := nl.NewNetlinkRequest(verb, flags)
	request.AddData(&netlink.Ndmsg{Family: unix.AF_BRIDGE, Index: uint32(link), State: netlink.NUD_PERMANENT, Flags: netlink.NTF_SELF})
	return request
}

func (live) Remotes(link int) (map[MAC]netip.AddrPort, error) {
	messages, err := remoteRequest(unix.RTM_GETNEIGH, unix.NLM_F_DUMP, 0).Execute(unix.NETLINK_ROUTE, unix.RTM_NEWNEIGH)
	remotes := map[MAC]netip.AddrPort{}
	for _, message := range messages {
		entry, unreadable := netlink.NeighDeserialize(message)
		if unreadable != nil || entry.LinkIndex != link || len(entry.HardwareAddr) != len(MAC{}) {
			continue
		}
		to := netip.AddrPortFrom(AddressOf(entry.IP), 0)
		attributes, _ := nl.ParseRouteAttr(message[unix.SizeofNdMsg:])
		for _, a := range attributes {
			switch a.Attr.Type {
			case netlink.NDA_PORT:
				to = netip.AddrPortFrom(to.Addr(), binary.BigEndian.Uint16(a.Value))
			case netlink.NDA_VNI, netlink.NDA_IFINDEX:
				to = netip.AddrPort{}
			}
		}
		if entry.State&netlink.NUD_PERMANENT == 0 {
			to = netip.AddrPort{}
		}
		remotes[MAC(entry.HardwareAddr)] = to
	}
	return remotes, err
}

func (live) SetRemote(link int, mac MAC, to netip.AddrPort) error {
	request := remoteRequest(unix.RTM_NEWNEIGH, unix.NLM_F_CREATE|unix.NLM_F_REPLACE|unix.NLM_F_ACK, link)
	request.AddData(nl.NewRtAttr(netlink.NDA_LLADDR, mac[:]))
	request.AddData(nl.NewRtAttr(netlink.NDA_DST, to.Addr().AsSlice()))
	if to.Port() != 0 {
		request.AddData(nl.NewRtAttr(netlink.NDA_PORT, binary.BigEndian.AppendUint16(nil, to.Port())))
	}
	_, err := request.Execute(unix.NETLINK_ROUTE, 0)
	return err
}

func (live) DeleteRemote(link int, mac MAC) error {
	request := remoteRequest(unix.RTM_DELNEIGH, unix.NLM_F_ACK, link)
	request.AddData(nl.NewRtAttr(netlink.NDA_LLADDR, mac[:]))
	_, err := request.Execute(unix.NETLINK_ROUTE, 0)
	return err
}

func (live) Offload(device string) (bool, error) {
	value, err := ethtool(device, unix.ETHTOOL_GTXCSUM, 0)
	return value != 0, err
}

func (live) SetOffload(device string, on bool) error {
	var value uint32
	if on {
		value = 1
	}
	_, err := ethtool(device, unix.ETHTOOL_STXCSUM, value)
	return err
}

// ethtool runs one of the commands that take or give a single number.
func ethtool(device string, command, value uint32) (uint32, error) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(socket)
	// This is the kernel's ifreq, which points to its ethtool_value.
	request := struct {
		name [unix.IFNAMSIZ]byte
		data *[2]uint32
		_    [16]byte
	}{data: &[2]uint32{command, value}}
	copy(request.name[:], device)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(socket), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return 0, errno
	}
	return request.data[1], nil
}
