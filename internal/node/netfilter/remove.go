package netfilter

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// These two ask the kernel itself, since a host need not have nft.

// Exists reports whether the kernel has a table.
func Exists(table string) bool {
	_, err := aboutTable(unix.NFT_MSG_GETTABLE, table).Execute(unix.NETLINK_NETFILTER, 0)
	return err == nil
}

// Remove deletes a table, if there is one.
func Remove(table string) error {
	if !Exists(table) {
		return nil
	}
	if err := commit(aboutTable(unix.NFT_MSG_DELTABLE, table)); err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("deleting the nftables table %s: %w", table, err)
	}
	return nil
}

func aboutTable(verb int, table string) *nl.NetlinkRequest {
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_NFTABLES<<8|verb, unix.NLM_F_ACK)
	request.AddData(&nl.Nfgenmsg{NfgenFamily: unix.NFPROTO_INET})
	request.AddData(nl.NewRtAttr(unix.NFTA_TABLE_NAME, nl.ZeroTerminated(table)))
	return request
}

// commit sends a change within a batch, as nftables demands.
func commit(change *nl.NetlinkRequest) error {
	socket, err := nl.Subscribe(unix.NETLINK_NETFILTER)
	if err != nil {
		return err
	}
	defer socket.Close()
	edge := func(kind int) []byte {
		request := nl.NewNetlinkRequest(kind, 0)
		request.AddData(&nl.Nfgenmsg{ResId: nl.Swap16(unix.NFNL_SUBSYS_NFTABLES)})
		return request.Serialize()
	}
	batch := slices.Concat(edge(unix.NFNL_MSG_BATCH_BEGIN), change.Serialize(), edge(unix.NFNL_MSG_BATCH_END))
	if err := unix.Sendto(socket.GetFd(), batch, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return err
	}
	answers, _, err := socket.Receive()
	for _, answer := range answers {
		if code := int32(binary.NativeEndian.Uint32(answer.Data)); answer.Header.Type == unix.NLMSG_ERROR && code != 0 {
			return unix.Errno(-code)
		}
	}
	return err
}
