//go:build e2e

package network

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/testkit/fakeapi"
	"hyperpack/internal/testkit/policytest"
)

// prober sends the first packet of connections, and sees which arrive. Raw sockets need no SCTP in the kernel.
type prober struct {
	sockets map[endpoint]net.PacketConn
	mutex   sync.Mutex
	// round is the source port, so that no packet belongs to an earlier one's connection.
	round   uint16
	arrived map[policytest.Connection]bool
}

type endpoint struct {
	address  netip.Addr
	protocol corev1.Protocol
}

func newProber(t *testing.T, places []*place) *prober {
	p := &prober{sockets: map[endpoint]net.PacketConn{}, round: 1024}
	for _, place := range places {
		for i, address := range place.addresses {
			for protocol, number := range map[corev1.Protocol]int{"TCP": 6, "UDP": 17, "SCTP": 132} {
				var socket net.PacketConn
				must(t, place.within(func() (err error) {
					socket, err = net.ListenPacket(fmt.Sprintf("ip%d:%d", 4+2*i, number), address.String())
					return err
				}))
				t.Cleanup(func() { socket.Close() })
				p.sockets[endpoint{address, protocol}] = socket
				go p.receive(socket, endpoint{address, protocol})
			}
		}
	}
	return p
}

func (p *prober) receive(socket net.PacketConn, at endpoint) {
	for packet := make([]byte, 1500); ; {
		_, from, err := socket.ReadFrom(packet)
		if err != nil {
			return
		}
		source, _ := netip.AddrFromSlice(from.(*net.IPAddr).IP)
		p.mutex.Lock()
		if binary.BigEndian.Uint16(packet) == p.round {
			port := int32(binary.BigEndian.Uint16(packet[2:]))
			p.arrived[policytest.Connection{From: source.Unmap(), To: at.address, Protocol: at.protocol, Port: port}] = true
		}
		p.mutex.Unlock()
	}
}

// compare returns an error unless just those connections arrive that the world allows.
func (p *prober) compare(world policytest.World, connections []policytest.Connection) error {
	p.mutex.Lock()
	p.round, p.arrived = p.round+1, map[policytest.Connection]bool{}
	p.mutex.Unlock()
	for _, c := range connections {
		header := make([]byte, 32)
		binary.BigEndian.PutUint32(header, uint32(p.round)<<16|uint32(c.Port))
		if _, err := p.sockets[endpoint{c.From, c.Protocol}].WriteTo(header, &net.IPAddr{IP: c.To.AsSlice()}); err != nil {
			return err
		}
	}
	time.Sleep(50 * time.Millisecond)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, c := range connections {
		if p.arrived[c] != world.Allows(c) {
			return fmt.Errorf("%v arrived: %t", c, p.arrived[c])
		}
	}
	return nil
}

func objectsOf(world policytest.World) (objects []fakeapi.Object) {
	for _, namespace := range world.Namespaces {
		objects = append(objects, namespace)
	}
	for _, pod := range world.Pods {
		objects = append(objects, pod)
	}
	for _, policy := range world.Policies {
		objects = append(objects, policy)
	}
	return objects
}

func TestTheKernelAgreesWithTheReference(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.start("--network=vxlan --policy", l.hosts...)
	var pods []*place
	var places []policytest.Place
	for i := range 5 {
		h := l.hosts[i%2]
		pods = append(pods, h.pod(fmt.Sprint("pod", i)))
		places = append(places, policytest.Place{Node: h.name, Addresses: pods[i].addresses})
	}
	prober, connections := newProber(t, pods), policytest.Connections(places)
	handles := func() string { return l.hosts[0].shell("nft --handle list table inet hyperkube | head -1") }
	first := handles()
	var world policytest.World
	for seed := range uint64(40) {
		l.api.Delete(objectsOf(world)...)
		world = policytest.Random(seed, places)
		l.api.Put(objectsOf(world)...)
		testnode.Until(t, fmt.Sprint("the policies of seed ", seed), func() error { return prober.compare(world, connections) })
	}
	if last := handles(); last != first {
		t.Errorf("the table was written anew, so nft refused a change to it: %s, then %s", first, last)
	}
}

func TestPolicyOverAPodsLife(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	h := l.hosts[0]
	l.start("--network=none --policy --period=200ms", h)
	client, other, server := h.pod("client"), h.pod("other"), h.pod("server").serve()
	object := func(p *place) *corev1.Pod { return fakeapi.Pod("x", p.name, h.name, p.texts()...) }
	l.api.Put(object(client), object(other), object(server))
	h.serve()
	// A Service, as kube-proxy makes one.
	service := &place{name: "the Service", addresses: []netip.Addr{netip.MustParseAddr("10.96.0.5")}}
	h.shell(fmt.Sprintf(`nft 'add table proxy; add chain proxy in { type nat hook prerouting priority dstnat; }
		add chain proxy out { type nat hook postrouting priority srcnat; }
		add rule proxy in ip daddr 10.96.0.5 dnat to %[1]s
		add rule proxy out ip saddr %[1]s ip daddr %[1]s masquerade'`, server.addresses[0]))
	gateway := []netip.Addr{h.ranges[0].Addr().Next(), h.ranges[1].Addr().Next()}
	other.reaches(server, other.addresses)
	established, _, err := other.dial(server.addresses[0])
	must(t, err)

	l.api.Put(fakeapi.AllowOnly("x", "server", "client"))
	other.loses(server)
	other.loses(service)
	client.reaches(server, client.addresses)
	client.reaches(service, client.addresses)
	server.reaches(service, gateway)
	h.reaches(server, gateway)
	must(t, echo(established))

	h.shell("nft flush table inet hyperkube")
	other.loses(server)

	// A pod that the API has not told of gets nothing, though no policy will select it.
	unknown := h.pod("unknown").serve()
	if _, _, err := client.dial(unknown.addresses[0]); err == nil {
		t.Error("an unknown pod is open")
	}
	l.api.Put(object(unknown))
	client.reaches(unknown, client.addresses)

	// A finished pod's status keeps its address, and whoever has that next inherits neither leave nor connections.
	inherited, _, err := client.dial(server.addresses[1])
	must(t, err)
	finished, next := object(client), fakeapi.Pod("x", "next", h.name, client.texts()...)
	finished.Status.Phase = corev1.PodSucceeded
	l.api.Put(finished, next)
	client.loses(server)
	h.await("none", fmt.Sprintf("conntrack -L -f ipv6 --sport %d --state ESTABLISHED | grep . || echo none",
		inherited.LocalAddr().(*net.TCPAddr).Port))

	h.shell("sysctl net.bridge.bridge-nf-call-iptables=0")
	h.awaitAnswer("NetworkPolicy is not enforced between this node's pods")
	h.shell("sysctl net.bridge.bridge-nf-call-iptables=1")
	l.start("--network=none", h)
	other.reaches(server, other.addresses)
}
