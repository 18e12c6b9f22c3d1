package netfilter

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Remove deletes the table, if there is one. It asks the kernel itself, since a host need not have nft.
func Remove() error {
	err := deleteTable()
	// The latter two are the answers of a kernel without nftables.
	if err == nil || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EPROTONOSUPPORT) || errors.Is(err, unix.EOPNOTSUPP) {
		return nil
	}
	return fmt.Errorf("deleting the nftables table %s %s: %w", Family, Name, err)
}

func deleteTable() error {
	socket, err := nl.Subscribe(unix.NETLINK_NETFILTER)
	if err != nil {
		return err
	}
	defer socket.Close()
	message := func(kind, flags int, header nl.Nfgenmsg, attributes ...*nl.RtAttr) []byte {
		request := nl.NewNetlinkRequest(kind, flags)
		request.AddData(&header)
		for _, attribute := range attributes {
			request.AddData(attribute)
		}
		return request.Serialize()
	}
	// nftables takes a change only within a batch.
	edge := nl.Nfgenmsg{ResId: nl.Swap16(unix.NFNL_SUBSYS_NFTABLES)}
	batch := slices.Concat(
		message(unix.NFNL_MSG_BATCH_BEGIN, 0, edge),
		message(unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_DELTABLE, unix.NLM_F_ACK, nl.Nfgenmsg{NfgenFamily: unix.NFPROTO_INET},
			nl.NewRtAttr(unix.NFTA_TABLE_NAME, nl.ZeroTerminated(Name))),
		message(unix.NFNL_MSG_BATCH_END, 0, edge))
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
