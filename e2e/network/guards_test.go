//go:build e2e

package network

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/testkit/fakeapi"
)

// neighbour returns a machine on a second cable of the host's, which routes everything to it.
func (h *host) neighbour() *place {
	h.shell(`ip netns add lan; ip link add eth1 up type veth peer name eth0 netns lan
		ip address add 198.51.100.1/24 dev eth1; ip address add 2001:db8:1::1/64 dev eth1 nodad
		ip -n lan link set eth0 up; ip -n lan address add 198.51.100.2/24 dev eth0; ip -n lan address add 2001:db8:1::2/64 dev eth0 nodad
		ip -n lan route add default via 198.51.100.1; ip -n lan route add default via 2001:db8:1::1`)
	return &place{h.t, "the neighbour", h.path("/run/netns/lan"),
		[]netip.Addr{netip.MustParseAddr("198.51.100.2"), netip.MustParseAddr("2001:db8:1::2")}}
}

// inbox is a UDP port in a place.
type inbox struct {
	*place
	socket *net.UDPConn
}

func (p *place) inbox() (in inbox) {
	in.place = p
	must(p.t, p.within(func() (err error) { in.socket, err = net.ListenUDP("udp", &net.UDPAddr{Port: echoPort}); return err }))
	p.t.Cleanup(func() { in.socket.Close() })
	return in
}

// gets sends a datagram from an address of a place, always by one port, and returns its source as it arrives, or "".
func (in inbox) gets(from *place, source netip.Addr) string {
	to, text := in.addresses[0], fmt.Sprint(time.Now().UnixNano())
	if source.Is6() {
		to = in.addresses[1]
	}
	must(in.t, from.within(func() error {
		socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(source, 4000)))
		if err != nil {
			return err
		}
		_, err = socket.WriteToUDPAddrPort([]byte(text), netip.AddrPortFrom(to, echoPort))
		return errors.Join(err, socket.Close())
	}))
	must(in.t, in.socket.SetReadDeadline(time.Now().Add(300*time.Millisecond)))
	for buffer := make([]byte, 64); ; {
		if size, sender, err := in.socket.ReadFromUDPAddrPort(buffer); err != nil {
			return ""
		} else if string(buffer[:size]) == text {
			return sender.Addr().Unmap().String()
		}
	}
}

// await waits until datagrams from each of these addresses arrive as from the matching one, or with nil do not.
func (in inbox) await(from *place, sources, seenAs []netip.Addr) {
	in.t.Helper()
	for i, source := range sources {
		want := ""
		if seenAs != nil {
			want = seenAs[i].String()
		}
		testnode.Until(in.t, fmt.Sprintf("%s to see %s of %s as %q", in.name, source, from.name, want), func() error {
			if got := in.gets(from, source); got != want {
				return fmt.Errorf("it sees %q", got)
			}
			return nil
		})
	}
}

func TestOnlyServicesLetANeighbourIn(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	a, b := l.hosts[0], l.hosts[1]
	lan, near, far := a.neighbour().serve(), a.pod("near").serve(), b.pod("far").serve()
	// As kube-proxy makes one.
	service := &place{name: "the Service", addresses: []netip.Addr{netip.MustParseAddr("10.96.0.5")}}
	a.shell(fmt.Sprintf(`nft 'add table proxy; add chain proxy in { type nat hook prerouting priority dstnat; }
		add rule proxy in ip daddr 10.96.0.5 dnat to %s'`, near.addresses[0]))
	l.start("--network=routes", a, b)
	lan.reaches(near, lan.addresses)

	l.start("--network=vxlan", a, b)
	near.reaches(far, near.addresses)
	lan.loses(near)
	far.inbox().await(lan, lan.addresses, nil)
	lan.reaches(service, lan.addresses)
	near.reaches(lan, []netip.Addr{netip.MustParseAddr("198.51.100.1"), netip.MustParseAddr("2001:db8:1::1")})

	// The way to a node with no agent is the operator's, and stays open.
	agentless := fakeapi.Node("older", lan.texts(), "10.128.7.0/24")
	agentless.Labels = nil
	l.api.Put(agentless)
	lan.reaches(near, lan.addresses)
}

func TestAPodSendsOnlyAsItself(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	h := l.hosts[0]
	owner, rogue, server := h.pod("owner").serve(), h.pod("rogue"), h.pod("server")
	// The runtime has not yet noted this one.
	fresh := h.pod("fresh")
	h.shell("rm /var/lib/cni/results/*-fresh-*")
	outside := []netip.Addr{netip.MustParseAddr("198.51.100.9"), netip.MustParseAddr("2001:db8:1::9")}
	in, forged := server.inbox(), [][]netip.Addr{owner.addresses, outside}
	for _, p := range []*place{rogue, fresh} {
		in.await(p, p.addresses, p.addresses)
		for _, addresses := range forged {
			h.shell(fmt.Sprintf("ip -n %[1]s address add %[2]s dev lo; ip -n %[1]s address add %[3]s dev lo", p.name, addresses[0], addresses[1]))
			in.await(p, addresses, addresses)
		}
	}
	// Both have been running, and know their way to the server.
	l.start("--network=none --policy", h)
	for _, p := range []*place{rogue, fresh} {
		for _, addresses := range forged {
			in.await(p, p.addresses, p.addresses)
			in.await(p, addresses, nil)
		}
	}

	// Nor does it answer for another's address.
	h.shell(fmt.Sprintf(`ip netns delete fresh; ip -n owner link set eth0 down; ip -n server neigh flush all
		ip -n rogue address add %s dev eth0 nodad`, owner.addresses[1]))
	rogue.serve()
	server.reaches(rogue, server.addresses)
	server.loses(owner)
	mac := h.shell("ip -n rogue -brief link show eth0 | awk '{print $3}'")
	if known := h.shell("ip -n server neigh | grep -e '^" + owner.texts()[0] + " ' -e '^" + owner.texts()[1] + " ' | grep " + mac + " || true"); known != "" {
		t.Errorf("the server takes the rogue for the owner: %s", known)
	}
	h.shell("ip -n rogue link set eth0 address 02:00:00:00:00:07")
	in.await(rogue, rogue.addresses, nil)
}

func TestPodsAreClosedWhileTheRulesAreMissing(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	a, b := l.hosts[0], l.hosts[1]
	config, err := podnet.ConfigWithAgent(a.ranges, 1430)
	must(t, err)
	a.write(podnet.File, config)
	a.shell(program + " close-network")
	client, server := a.pod("client"), a.pod("server").serve()
	a.serve()
	b.shell("sysctl net.ipv4.conf.all.rp_filter=0 net.ipv4.conf.eth0.rp_filter=0")
	outside := b.inbox()
	closed := func() {
		t.Helper()
		client.reaches(&a.place, client.addresses)
		client.loses(server)
		outside.await(client, client.addresses, nil)
	}
	open := func() {
		t.Helper()
		client.reaches(server, client.addresses)
		outside.await(client, client.addresses, a.addresses)
	}
	closed()
	// With this period, only the kernel's word of a flush can bring the rules back.
	const flags = "--network=none --policy --period=1h"
	l.start(flags, a)
	open()

	for _, flush := range []string{"nft flush ruleset", "nft flush table inet hyperkube"} {
		must(t, a.agent.Process.Signal(syscall.SIGSTOP))
		a.shell(flush)
		closed()
		must(t, a.agent.Process.Signal(syscall.SIGCONT))
		open()
	}

	// Nothing blocks them after a flush while no agent runs, and so a flow begins that is not masqueraded.
	a.stop()
	a.shell(`nft flush ruleset; conntrack -F
		nft 'add table inet other; add chain inet other out { type nat hook postrouting priority srcnat; }
			add rule inet other out oifname none masquerade'`)
	outside.await(client, client.addresses, client.addresses)
	l.start(flags, a)
	open()
}
