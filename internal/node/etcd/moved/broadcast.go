package moved

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"time"

	"k8s.io/client-go/rest"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/etcdmove"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/machine"
)

// A datagram says nothing but "ask me": all that counts is then learned by TLS. Both have one length, so that an
// answer amplifies nothing.
const (
	question = "hyperkube etcd?"
	answer   = "hyperkube etcd!"
	askEvery = 2 * time.Second
	// maxHeard leaves room for the members of several clusters on one subnet.
	maxHeard = 64
)

// Broadcast is the Search on the node's IPv4 subnet, by UDP at the number of etcd's peer port.
func Broadcast(ctx context.Context, m *machine.Machine, own netip.Addr, ask bool, span time.Duration) (peers []Peer, err error) {
	all := m.Kernel.Addresses()
	i := slices.IndexFunc(all, func(each machine.Address) bool { return each.IP == own })
	if i < 0 || !own.Is4() {
		return nil, m.Clock.Sleep(ctx, span)
	}
	socket, err := net.ListenUDP("udp4", &net.UDPAddr{Port: etcdmove.PeerPort})
	if err != nil {
		return nil, fmt.Errorf("looking for the other members of etcd: %w", err)
	}
	defer socket.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { socket.Close() })
	var heard []netip.Addr
	for range max(span/askEvery, 1) {
		if ask {
			// A link that is down now may be up for the next question.
			_, _ = socket.WriteToUDPAddrPort([]byte(question), netip.AddrPortFrom(lastAddress(all[i].Subnet), etcdmove.PeerPort))
		}
		if heard, err = listen(socket, all[i], heard); err != nil {
			return nil, err
		}
	}
	if !ask {
		return nil, nil
	}
	peers = machine.SideBySide(heard, func(address netip.Addr) Peer { return identify(ctx, m, address) })
	return slices.DeleteFunc(peers, func(peer Peer) bool { return !peer.Address.IsValid() }), nil
}

// listen answers questions until the next is due, and adds the senders on this subnet to heard.
func listen(socket *net.UDPConn, own machine.Address, heard []netip.Addr) ([]netip.Addr, error) {
	if err := socket.SetReadDeadline(time.Now().Add(askEvery)); err != nil {
		return nil, err
	}
	for buffer := make([]byte, len(question)+1); ; {
		n, from, err := socket.ReadFromUDPAddrPort(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return heard, nil
		} else if err != nil {
			return nil, err
		}
		text, sender := string(buffer[:n]), from.Addr().Unmap()
		if text != question && text != answer || sender == own.IP || !own.Subnet.Contains(sender) {
			continue
		}
		if text == question {
			_, _ = socket.WriteToUDPAddrPort([]byte(answer), from) // It asks again.
		}
		if !slices.Contains(heard, sender) && len(heard) < maxHeard {
			heard = append(heard, sender)
		}
	}
}

func lastAddress(subnet netip.Prefix) netip.Addr {
	bytes := subnet.Addr().As4()
	for bit := subnet.Bits(); bit < 32; bit++ {
		bytes[bit/8] |= 0x80 >> (bit % 8)
	}
	return netip.AddrFrom4(bytes)
}

// identify returns the zero Peer unless a member of this cluster's etcd answers at the address. Its peer port does so with no quorum.
func identify(ctx context.Context, m *machine.Machine, address netip.Addr) (peer Peer) {
	const pki = component.PKIDir + "/etcd/"
	client, err := m.Connect(&rest.Config{TLSClientConfig: rest.TLSClientConfig{
		CAData: []byte(m.Text(pki + "ca.crt")), CertData: []byte(m.Text(pki + "peer.crt")), KeyData: []byte(m.Text(pki + "peer.key")),
		// The peer port offers HTTP/2 in its handshake, and does not speak it.
		NextProtos: []string{"http/1.1"},
	}})
	if err != nil {
		return peer
	}
	// One that does not answer yet is heard again in the next round.
	_ = machine.Briefly(ctx, func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, render.PeerURL(address)+"/version", nil)
		if err != nil {
			return err
		}
		request.Close = true
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		peer.Address = address
		for _, covered := range response.TLS.PeerCertificates[0].IPAddresses {
			if ip, _ := netip.AddrFromSlice(covered); ip.Unmap() != address && ip.IsGlobalUnicast() {
				peer.Former = append(peer.Former, ip.Unmap())
			}
		}
		return response.Body.Close()
	})
	return peer
}
