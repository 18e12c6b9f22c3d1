package netroute

import (
	"bytes"
	"errors"
	"fmt"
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
	if device != nil && (tunnel == nil || !fits(device, wanted.Local)) {
		if err := kernel.LinkDel(device); err != nil {
			return nil, err
		}
		device = nil
	}
	if tunnel == nil {
		return nil, nil
	}
	link, err := uplink(kernel, wanted.Local)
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
	if has.Flags&net.FlagUp == 0 {
		err = errors.Join(err, kernel.LinkSetUp(device))
	}
	return device, err
}

// fits compares what cannot be changed on a device.
func fits(device netlink.Link, local netip.Addr) bool {
	vxlan, ok := device.(*netlink.Vxlan)
	return ok && vxlan.VxlanId == ID && vxlan.Port == Port && addressOf(vxlan.SrcAddr) == local
}

func addDevice(kernel Kernel, wanted Wanted, mtu int) (netlink.Link, error) {
	attributes := netlink.NewLinkAttrs()
	// With an address from the start, udev does not give it another.
	attributes.Name, attributes.MTU, attributes.HardwareAddr = Device, mtu, wanted.Tunnel.MAC[:]
	// The outer checksum lets a network card merge what it receives.
	err := kernel.LinkAdd(&netlink.Vxlan{
		LinkAttrs: attributes, VxlanId: ID, Port: Port, SrcAddr: wanted.Local.AsSlice(), UDPCSum: true,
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
		if address := addressOf(one.IP); slices.Contains(wanted, address) || address.IsLinkLocalUnicast() {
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

// entry pairs a MAC with an address: a neighbour's own, or in the forwarding database that of its node.
type entry struct {
	address netip.Addr
	mac     MAC
}

func applyNeighbours(kernel Kernel, device int, neighbours map[netip.Addr]MAC) error {
	wanted := make(map[entry]bool, len(neighbours))
	for address, mac := range neighbours {
		wanted[entry{address, mac}] = true
	}
	return applyEntries(kernel, netlink.Neigh{LinkIndex: device}, wanted)
}

func applyRemotes(kernel Kernel, device int, remotes map[MAC]netip.Addr) error {
	wanted := make(map[entry]bool, len(remotes))
	for mac, address := range remotes {
		wanted[entry{address, mac}] = true
	}
	return applyEntries(kernel, netlink.Neigh{LinkIndex: device, Family: unix.AF_BRIDGE, Flags: netlink.NTF_SELF}, wanted)
}

// applyEntries makes the permanent entries that are like the pattern exactly the missing ones.
func applyEntries(kernel Kernel, pattern netlink.Neigh, missing map[entry]bool) error {
	present, err := kernel.NeighList(pattern.LinkIndex, pattern.Family)
	if err != nil {
		return fmt.Errorf("listing neighbours: %w", err)
	}
	request := func(e entry) *netlink.Neigh {
		one := pattern
		one.IP, one.HardwareAddr, one.State = e.address.AsSlice(), e.mac[:], netlink.NUD_PERMANENT
		return &one
	}
	var problems []error
	for _, one := range present {
		if one.State&netlink.NUD_PERMANENT == 0 || len(one.HardwareAddr) != len(MAC{}) {
			continue
		}
		if e := (entry{addressOf(one.IP), MAC(one.HardwareAddr)}); missing[e] {
			delete(missing, e)
		} else {
			problems = append(problems, failed(kernel.NeighDel(request(e)), "deleting the neighbour", e.address))
		}
	}
	for e := range missing {
		problems = append(problems, failed(kernel.NeighSet(request(e)), "adding the neighbour", e.address))
	}
	return errors.Join(problems...)
}

func failed(err error, doing string, address netip.Addr) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s on %s: %w", doing, address, Device, err)
}
