package netfilter

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
	"sigs.k8s.io/knftables"

	"hyperpack/internal/node/network/netroute"
)

// Two tables drop what is forwarded from or to pods while the rules are missing: Close's after a boot, and Guard's
// after a flush. The agent of an earlier release knows of neither, so the first has the name of a table that it
// replaces, and the second ends with the process that made it.

const (
	guardTable = "hyperkube-guard"
	// guardPriority is after the policies, and between the two chains of addPass.
	guardPriority = 101
	// Ports gives a packet fromOwnPort, and Filter gives it filtered. Each is cleared again once it has been read.
	fromOwnPort, filtered mark = 0x1000, 0x800

	// tableOwner is the kernel's NFT_TABLE_F_OWNER, and the verdicts are its NF_DROP and NF_ACCEPT.
	tableOwner   = 2
	drop, accept = 0, 1
)

// mark is a bit of a packet's mark, by which one of our tables tells another that it has seen the packet.
type mark uint32

func (m mark) set() string   { return fmt.Sprintf("meta mark set meta mark | %#x", uint32(m)) }
func (m mark) clear() string { return fmt.Sprintf("meta mark set meta mark & %#x", ^uint32(m)) }
func (m mark) isSet() string { return fmt.Sprintf("meta mark & %#x != 0", uint32(m)) }

// Close blocks the pods on a bridge until an agent writes Filter. If there is such a table already, it does nothing.
func Close(bridge string) error {
	if err := commit(blocking(Filter, 0, bridge)...); err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("writing the nftables table %s: %w", Filter, err)
	}
	return nil
}

// Guard blocks the pods on a bridge whenever Filter is missing or empty, until release is called or the process ends.
// Its table belongs to its socket, so `nft flush ruleset` passes over it. That takes Linux 5.12.
func Guard(bridge string) (release func(), err error) {
	socket, err := nl.Subscribe(unix.NETLINK_NETFILTER)
	if err != nil {
		return nil, err
	}
	passed := rule(guardTable, accept, load(unix.NFT_META_MARK), mask(uint32(filtered)), equals(native(uint32(filtered))))
	if err := commitOn(socket, blocking(guardTable, tableOwner, bridge, passed)); err != nil {
		socket.Close()
		return nil, fmt.Errorf("writing the nftables table %s: %w", guardTable, err)
	}
	return socket.Close, nil
}

// addPass takes the pods' packets past Guard's table.
func (t *Table) addPass(network Network) {
	at := func(priority int) *hook {
		return &hook{knftables.FilterType, knftables.ForwardHook, knftables.BaseChainPriority(strconv.Itoa(priority))}
	}
	before, after := t.addChain("pass-guard", "", at(guardPriority-1)), t.addChain("past-guard", "", at(guardPriority+1))
	for _, pods := range []string{"iifname " + strconv.Quote(network.Bridge), "oifname " + podDevices(network)} {
		before.add(pods, filtered.set(), "accept")
		after.add(pods, filtered.clear(), "accept")
	}
}

func podDevices(network Network) string {
	return list([]string{network.Bridge, netroute.Device}, strconv.Quote)
}

const blockingChain = "closed"

// blocking returns what makes a table that drops pods' forwarded packets, but for those that a first rule accepts.
func blocking(table string, flags uint32, bridge string, first ...*nl.NetlinkRequest) []*nl.NetlinkRequest {
	device := func(key uint32, name string) *nl.NetlinkRequest {
		padded := make([]byte, unix.IFNAMSIZ)
		copy(padded, name)
		return rule(table, drop, load(key), equals(padded))
	}
	return slices.Concat([]*nl.NetlinkRequest{
		about(unix.NFT_MSG_NEWTABLE, unix.NLM_F_CREATE|unix.NLM_F_EXCL, table, number(unix.NFTA_TABLE_FLAGS, flags)),
		about(unix.NFT_MSG_NEWCHAIN, unix.NLM_F_CREATE, table, text(unix.NFTA_CHAIN_NAME, blockingChain), text(unix.NFTA_CHAIN_TYPE, "filter"),
			nested(unix.NFTA_CHAIN_HOOK, number(unix.NFTA_HOOK_HOOKNUM, unix.NF_INET_FORWARD), number(unix.NFTA_HOOK_PRIORITY, guardPriority))),
	}, first, []*nl.NetlinkRequest{
		device(unix.NFT_META_IIFNAME, bridge), device(unix.NFT_META_OIFNAME, bridge), device(unix.NFT_META_OIFNAME, netroute.Device),
	})
}

func rule(table string, verdict uint32, matches ...*nl.RtAttr) *nl.NetlinkRequest {
	end := expression("immediate", number(unix.NFTA_IMMEDIATE_DREG, unix.NFT_REG_VERDICT),
		nested(unix.NFTA_IMMEDIATE_DATA, nested(unix.NFTA_DATA_VERDICT, number(unix.NFTA_VERDICT_CODE, verdict))))
	return about(unix.NFT_MSG_NEWRULE, unix.NLM_F_CREATE|unix.NLM_F_APPEND, table,
		text(unix.NFTA_RULE_CHAIN, blockingChain), nested(unix.NFTA_RULE_EXPRESSIONS, append(matches, end)...))
}

func expression(name string, attributes ...*nl.RtAttr) *nl.RtAttr {
	return nested(unix.NFTA_LIST_ELEM, text(unix.NFTA_EXPR_NAME, name), nested(unix.NFTA_EXPR_DATA, attributes...))
}

// load, mask and equals work on the first register.

func load(key uint32) *nl.RtAttr {
	return expression("meta", number(unix.NFTA_META_KEY, key), number(unix.NFTA_META_DREG, unix.NFT_REG_1))
}

func mask(bits uint32) *nl.RtAttr {
	return expression("bitwise", number(unix.NFTA_BITWISE_SREG, unix.NFT_REG_1), number(unix.NFTA_BITWISE_DREG, unix.NFT_REG_1),
		number(unix.NFTA_BITWISE_LEN, 4), data(unix.NFTA_BITWISE_MASK, native(bits)), data(unix.NFTA_BITWISE_XOR, native(0)))
}

func equals(value []byte) *nl.RtAttr {
	return expression("cmp", number(unix.NFTA_CMP_SREG, unix.NFT_REG_1), number(unix.NFTA_CMP_OP, unix.NFT_CMP_EQ),
		data(unix.NFTA_CMP_DATA, value))
}

func data(kind int, value []byte) *nl.RtAttr {
	return nested(kind, nl.NewRtAttr(unix.NFTA_DATA_VALUE, value))
}

func native(value uint32) []byte { return binary.NativeEndian.AppendUint32(nil, value) }
