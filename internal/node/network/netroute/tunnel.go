package netroute

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// applyDevice makes, fixes or deletes the tunnel's device, and returns it if there is to be one.
func applyDevice(kernel Kernel, wanted Wanted) (netlink.Link, error) {
	tunnel := wanted.Tunnel
	device, err := kernel.LinkByName(Device)
	if err != nil && !errors.As(err, &netlink.LinkNotFoundError{}) {
		return nil, err
	}
	if device != nil && (tunnel == nil || !fits(device, wanted)) {
		if err := kernel.LinkDel(device); err != nil {
			return nil, err
		}
		device = nil
	}
	if tunnel == nil {
		return nil, nil
	}
	link, err := Uplink(kernel, wanted.Local)
	if err != nil {
		return nil, err
	}
	mtu := link.MTU - Overhead(wanted.Local)
	if device == nil {
		if device, err = addDevice(kernel, wanted, mtu); err != nil {
			return nil, err
		}
	}
	has := device.Attrs()
	if has.MTU != mtu {
		err = kernel.LinkSetMTU(device, mtu)
	}
	if !bytes.Equal(has.HardwareAddr, tunnel.MAC[:]) {
		err = errors.Join(err, kernel.LinkSetHardwareAddr(device, tunnel.MAC[:]))
	}
	if on, unknown := kernel.Offload(Device); unknown != nil || on != tunnel.Offload {
		err = errors.Join(err, kernel.SetOffload(Device, tunnel.Offload))
	}
	if has.Flags&net.FlagUp == 0 {
		err = errors.Join(err, kernel.LinkSetUp(device))
	}
	if errors.Is(err, unix.EADDRINUSE) {
		err = fmt.Errorf("something else uses UDP port %d; set KUBE_TUNNEL_PORT to a free one", tunnel.Port)
	}
	return device, err
}

// fits compares what is fixed by making the device again.
func fits(device netlink.Link, wanted Wanted) bool {
	vxlan, ok := device.(*netlink.Vxlan)
	return ok && vxlan.VxlanId == ID && vxlan.Port == int(wanted.Tunnel.Port) && AddressOf(vxlan.SrcAddr) == wanted.Local &&
		!vxlan.Learning && vxlan.MasterIndex == 0
}

func addDevice(kernel Kernel, wanted Wanted, mtu int) (netlink.Link, error) {
	attributes := netlink.NewLinkAttrs()
	// With an address from the start, udev does not give it another.
	attributes.Name, attributes.MTU, attributes.HardwareAddr = Device, mtu, wanted.Tunnel.MAC[:]
	// The outer checksum lets a network card merge what it receives.
	err := kernel.LinkAdd(&netlink.Vxlan{
		LinkAttrs: attributes, VxlanId: ID, Port: int(wanted.Tunnel.Port), SrcAddr: wanted.Local.AsSlice(), UDPCSum: true,
	})
	if errors.Is(err, unix.EOPNOTSUPP) {
		return nil, errors.New("this kernel has no VXLAN; install its module vxlan, or set KUBE_POD_NETWORK to routes")
	} else if err != nil {
		return nil, err
	}
	return kernel.LinkByName(Device)
}

func applyAddresses(kernel Kernel, device netlink.Link, wanted []netip.Addr) error {
	present, err := kernel.AddrList(device, netlink.FAMILY_ALL)
	if err != nil {
		return fmt.Errorf("listing addresses: %w", err)
	}
	var right []netip.Addr
	for _, one := range present {
		if address := AddressOf(one.IP); slices.Contains(wanted, address) && prefixOf(one.IPNet).IsSingleIP() || address.IsLinkLocalUnicast() {
			right = append(right, address)
		} else {
			err = errors.Join(err, failed(kernel.AddrDel(device, &one), "deleting the address", address))
		}
	}
	for _, address := range wanted {
		if !slices.Contains(right, address) {
			one := &netlink.Addr{IPNet: networkOf(netip.PrefixFrom(address, address.BitLen()))}
			if address.Is6() {
				one.Flags = unix.IFA_F_NODAD | unix.IFA_F_NOPREFIXROUTE
			}
			err = errors.Join(err, failed(kernel.AddrAdd(device, one), "adding the address", address))
		}
	}
	return err
}

func applyNeighbours(kernel Kernel, device int, wanted map[netip.Addr]MAC) error {
	present, err := kernel.NeighList(device, netlink.FAMILY_ALL)
	if err != nil {
		return fmt.Errorf("listing neighbours: %w", err)
	}
	missing := maps.Clone(wanted)
	for _, one := range present {
		address := AddressOf(one.IP)
		switch mac, isWanted := wanted[address]; {
		case one.State&netlink.NUD_PERMANENT == 0:
		case isWanted && bytes.Equal(one.HardwareAddr, mac[:]):
			delete(missing, address)
		default:
			err = errors.Join(err, failed(kernel.NeighDel(&one), "deleting the neighbour", address))
		}
	}
	for address, mac := range missing {
		one := &netlink.Neigh{LinkIndex: device, IP: address.AsSlice(), HardwareAddr: mac[:], State: netlink.NUD_PERMANENT}
		err = errors.Join(err, failed(kernel.NeighSet(one), "adding the neighbour", address))
	}
	return err
}

func applyRemotes(kernel Kernel, device int, wanted map[MAC]netip.AddrPort) error {
	present, err := kernel.Remotes(device)
	if err != nil {
		return fmt.Errorf("listing the forwarding database: %w", err)
	}
	for mac, to := range present {
		if right, isWanted := wanted[mac]; !isWanted || to != right {
			err = errors.Join(err, failed(kernel.DeleteRemote(device, mac), "deleting the remote", to.Addr()))
		}
	}
	for mac, to := range wanted {
		if present[mac] != to {
			err = errors.Join(err, failed(kernel.SetRemote(device, mac, to), "adding the remote", to.Addr()))
		}
	}
	return err
}

func failed(err error, doing string, address netip.Addr) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s on %s: %w", doing, address, Device, err)
}
