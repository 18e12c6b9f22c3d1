// Package netwatch passes on the kernel's events about the pod network, so that nothing has to poll for damage.
// Each function returns when its context ends, or when the kernel refuses it.
package netwatch

import (
	"context"
	"errors"
	"slices"
	"syscall"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Nftables calls changed for each change that matters. The chain is "" unless the change is to a rule or a chain.
func Nftables(ctx context.Context, matters func(table, chain string) bool, changed func()) error {
	return listen(ctx, unix.NETLINK_NETFILTER, []uint{unix.NFNLGRP_NFTABLES}, changed, func(event syscall.NetlinkMessage) bool {
		table, chain := subject(event)
		return table != "" && matters(table, chain)
	})
}

func subject(event syscall.NetlinkMessage) (table, chain string) {
	verb := event.Header.Type & 0xff
	if verb == unix.NFT_MSG_NEWGEN || len(event.Data) < nl.SizeofNfgenmsg {
		return "", ""
	}
	attributes, _ := nl.ParseRouteAttr(event.Data[nl.SizeofNfgenmsg:])
	for _, a := range attributes {
		switch kind := a.Attr.Type; {
		case kind == unix.NFTA_TABLE_NAME: // Every kind of object names its table in this attribute.
			table = unix.ByteSliceToString(a.Value)
		case kind == unix.NFTA_RULE_CHAIN && (verb == unix.NFT_MSG_NEWRULE || verb == unix.NFT_MSG_DELRULE),
			kind == unix.NFTA_CHAIN_NAME && (verb == unix.NFT_MSG_NEWCHAIN || verb == unix.NFT_MSG_DELCHAIN):
			chain = unix.ByteSliceToString(a.Value)
		}
	}
	return table, chain
}

// Links calls changed when a device that matters changes, or one of its addresses or routes does, or IPv4 forwarding.
func Links(ctx context.Context, matters func(device string) bool, changed func()) error {
	groups := []uint{
		unix.RTNLGRP_LINK, unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV6_IFADDR, unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV6_ROUTE,
		unix.RTNLGRP_IPV4_NETCONF,
	}
	return listen(ctx, unix.NETLINK_ROUTE, groups, changed, func(event syscall.NetlinkMessage) bool {
		device, known := deviceOf(event)
		return known && (device == everyDevice || matters(device))
	})
}

const everyDevice = ""

func deviceOf(event syscall.NetlinkMessage) (name string, known bool) {
	attributes, _ := syscall.ParseNetlinkRouteAttr(&event)
	value := func(kind uint16) []byte {
		if i := slices.IndexFunc(attributes, func(a syscall.NetlinkRouteAttr) bool { return a.Attr.Type == kind }); i >= 0 {
			return attributes[i].Value
		}
		return nil
	}
	switch event.Header.Type {
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		// A wireless driver reports its scans in the same way.
		return unix.ByteSliceToString(value(unix.IFLA_IFNAME)), value(unix.IFLA_WIRELESS) == nil
	case unix.RTM_NEWADDR, unix.RTM_DELADDR:
		return nameOf(nl.DeserializeIfAddrmsg(event.Data).Index)
	case unix.RTM_NEWROUTE, unix.RTM_DELROUTE:
		if index := value(unix.RTA_OIF); len(index) == 4 {
			return nameOf(nl.NativeEndian().Uint32(index))
		}
		return everyDevice, true
	case unix.RTM_NEWNETCONF:
		// After a header of 4 bytes comes the index as the first attribute. It is negative for the whole machine.
		return everyDevice, len(event.Data) >= 12 && int32(nl.NativeEndian().Uint32(event.Data[8:])) < 0
	}
	return "", false
}

// nameOf does not know a device that is gone. That has an event of its own.
func nameOf(index uint32) (name string, known bool) {
	link, err := netlink.LinkByIndex(int(index))
	if err != nil {
		return "", false
	}
	return link.Attrs().Name, true
}

// Neighbours calls changed when a device's neighbours or its forwarding database change.
func Neighbours(ctx context.Context, device string, changed func()) error {
	return listen(ctx, unix.NETLINK_ROUTE, []uint{unix.RTNLGRP_NEIGH}, changed, func(event syscall.NetlinkMessage) bool {
		if len(event.Data) < unix.SizeofNdMsg {
			return false
		}
		name, _ := nameOf(nl.NativeEndian().Uint32(event.Data[4:]))
		return name == device
	})
}

func listen(ctx context.Context, protocol int, groups []uint, changed func(), matters func(syscall.NetlinkMessage) bool) error {
	socket, err := nl.Subscribe(protocol, groups...)
	if err != nil {
		return err
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, socket.Close)()
	for {
		switch events, _, err := socket.Receive(); {
		case ctx.Err() != nil:
			return nil // The error is that of the socket, which was closed to end this.
		case errors.Is(err, unix.ENOBUFS), slices.ContainsFunc(events, matters):
			changed()
		case err != nil:
			return err
		}
	}
}
