package netfilter

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
	"sigs.k8s.io/knftables"
)

// These ask the kernel itself, since a host need not have nft.

// Exists reports whether the kernel has a table.
func Exists(table string) bool {
	_, err := about(unix.NFT_MSG_GETTABLE, 0, table).Execute(unix.NETLINK_NETFILTER, 0)
	return err == nil
}

// Remove deletes a table, if there is one.
func Remove(table string) error {
	if !Exists(table) {
		return nil
	}
	if err := commit(about(unix.NFT_MSG_DELTABLE, 0, table)); err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("deleting the nftables table %s: %w", table, err)
	}
	return nil
}

func protocolOf(table string) uint8 {
	if FamilyOf(table) == knftables.BridgeFamily {
		return unix.NFPROTO_BRIDGE
	}
	return unix.NFPROTO_INET
}

// about begins a request about one of our tables.
func about(verb, flags int, table string, attributes ...*nl.RtAttr) *nl.NetlinkRequest {
	return aboutIn(protocolOf(table), verb, unix.NLM_F_ACK|flags, table, attributes...)
}

// aboutIn relies on tables, chains, rules and sets all naming their table in the same attribute.
func aboutIn(family uint8, verb, flags int, table string, attributes ...*nl.RtAttr) *nl.NetlinkRequest {
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_NFTABLES<<8|verb, flags)
	request.AddData(&nl.Nfgenmsg{NfgenFamily: family})
	request.AddData(text(unix.NFTA_TABLE_NAME, table))
	for _, attribute := range attributes {
		request.AddData(attribute)
	}
	return request
}

func text(kind int, value string) *nl.RtAttr { return nl.NewRtAttr(kind, nl.ZeroTerminated(value)) }

func number(kind int, value uint32) *nl.RtAttr {
	return nl.NewRtAttr(kind, binary.BigEndian.AppendUint32(nil, value))
}

func nested(kind int, children ...*nl.RtAttr) *nl.RtAttr {
	parent := nl.NewRtAttr(kind|unix.NLA_F_NESTED, nil)
	for _, child := range children {
		parent.AddChild(child)
	}
	return parent
}

func commit(changes ...*nl.NetlinkRequest) error {
	socket, err := nl.Subscribe(unix.NETLINK_NETFILTER)
	if err != nil {
		return err
	}
	defer socket.Close()
	return commitOn(socket, changes)
}

// commitOn sends changes as one transaction, and waits for the answer to each.
func commitOn(socket *nl.NetlinkSocket, changes []*nl.NetlinkRequest) error {
	edge := func(kind int) []byte {
		request := nl.NewNetlinkRequest(kind, 0)
		request.AddData(&nl.Nfgenmsg{ResId: nl.Swap16(unix.NFNL_SUBSYS_NFTABLES)})
		return request.Serialize()
	}
	batch := edge(unix.NFNL_MSG_BATCH_BEGIN)
	for _, change := range changes {
		batch = append(batch, change.Serialize()...)
	}
	batch = append(batch, edge(unix.NFNL_MSG_BATCH_END)...)
	if err := unix.Sendto(socket.GetFd(), batch, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return err
	}
	for answered := 0; answered < len(changes); {
		answers, _, err := socket.Receive()
		if err != nil {
			return err
		}
		for _, answer := range answers {
			if code := int32(binary.NativeEndian.Uint32(answer.Data)); answer.Header.Type == unix.NLMSG_ERROR && code != 0 {
				return unix.Errno(-code)
			}
		}
		answered += len(answers)
	}
	return nil
}
