package netfilter

import (
	"encoding/binary"
	"errors"
	"hash/maphash"
	"syscall"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Snapshot sums up what a table held at one moment. Sums can be compared only within one process.
type Snapshot struct {
	// Generation counts the transactions on the whole rule set.
	Generation uint32
	// Sum is 0 for a table that does not exist.
	Sum uint64
}

// Inspector takes a table's Snapshot. While the generation is that of the last one, it reads nothing else.
type Inspector func(last Snapshot) (Snapshot, error)

var seed = maphash.MakeSeed()

// Generation changes with every change to any nftables table, also through iptables' nftables back end.
func Generation() (uint32, error) {
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_NFTABLES<<8|unix.NFT_MSG_GETGEN, 0)
	request.AddData(&nl.Nfgenmsg{})
	answers, err := request.Execute(unix.NETLINK_NETFILTER, 0)
	if err != nil {
		return 0, err
	}
	for _, answer := range answers {
		if id := valueOf(attributesOf(answer), unix.NFTA_GEN_ID); len(id) == 4 {
			return binary.BigEndian.Uint32(id), nil
		}
	}
	return 0, errors.New("nftables has no generation number")
}

// Inspect returns the Inspector of one of our tables.
func Inspect(table string) Inspector { return InspectIn(protocolOf(table), table) }

// InspectIn returns the Inspector of any table without counters. The family is one of unix.NFPROTO_*.
func InspectIn(family uint8, table string) Inspector {
	return func(last Snapshot) (Snapshot, error) {
		const tries = 3
		for range tries {
			before, err := Generation()
			if err != nil || before == last.Generation {
				return last, err
			}
			sum, err := sumTable(family, table)
			if after, _ := Generation(); after == before {
				return Snapshot{before, sum}, err
			}
		}
		return last, errors.New("nftables keeps changing")
	}
}

// sumTable adds up the hashes of the table's parts. Each rule names the one before it, so their order counts.
func sumTable(family uint8, table string) (sum uint64, err error) {
	// A set that the kernel is resizing may list an element twice.
	parts := map[uint64]bool{}
	add := func(scope []byte, attributes ...syscall.NetlinkRouteAttr) {
		var hash maphash.Hash
		hash.SetSeed(seed)
		_, _ = hash.Write(scope)
		for _, a := range attributes {
			_, _ = hash.Write(a.Value)
		}
		parts[hash.Sum64()] = true
	}
	dump := func(verb int, each func([]syscall.NetlinkRouteAttr), filter ...*nl.RtAttr) {
		answers, failure := aboutIn(family, verb, unix.NLM_F_DUMP, table, filter...).Execute(unix.NETLINK_NETFILTER, 0)
		if !errors.Is(failure, unix.ENOENT) {
			err = errors.Join(err, failure)
		}
		for _, answer := range answers {
			if attributes := attributesOf(answer); unix.ByteSliceToString(valueOf(attributes, unix.NFTA_TABLE_NAME)) == table {
				each(attributes)
			}
		}
	}
	for _, verb := range []int{unix.NFT_MSG_GETTABLE, unix.NFT_MSG_GETCHAIN, unix.NFT_MSG_GETRULE} {
		if dump(verb, func(attributes []syscall.NetlinkRouteAttr) { add(nil, attributes...) }); len(parts) == 0 {
			return 0, err
		}
	}
	dump(unix.NFT_MSG_GETSET, func(set []syscall.NetlinkRouteAttr) {
		// An anonymous set cannot change apart from its rule, and the others here change with the traffic.
		const ignored = unix.NFT_SET_ANONYMOUS | unix.NFT_SET_TIMEOUT | unix.NFT_SET_EVAL
		if flags := valueOf(set, unix.NFTA_SET_FLAGS); len(flags) == 4 && binary.BigEndian.Uint32(flags)&ignored != 0 {
			return
		}
		name := valueOf(set, unix.NFTA_SET_NAME)
		add(name)
		dump(unix.NFT_MSG_GETSETELEM, func(page []syscall.NetlinkRouteAttr) {
			elements, _ := nl.ParseRouteAttr(valueOf(page, unix.NFTA_SET_ELEM_LIST_ELEMENTS))
			for _, element := range elements {
				add(name, element)
			}
		}, nl.NewRtAttr(unix.NFTA_SET_ELEM_LIST_SET, name))
	})
	for part := range parts {
		sum += part
	}
	return sum, err
}

func attributesOf(answer []byte) []syscall.NetlinkRouteAttr {
	attributes, _ := nl.ParseRouteAttr(answer[min(len(answer), nl.SizeofNfgenmsg):])
	return attributes
}

func valueOf(attributes []syscall.NetlinkRouteAttr, kind uint16) []byte {
	for _, a := range attributes {
		if a.Attr.Type&nl.NLA_TYPE_MASK == kind {
			return a.Value
		}
	}
	return nil
}
