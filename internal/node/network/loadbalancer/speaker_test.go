package loadbalancer

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"hyperpack/internal/node/machine"
)

// lan carries the real packets between links, in memory.
type lan struct {
	sync.Mutex
	links map[*lanLink]bool
	// side has the part of a split LAN that each machine is in.
	side map[byte]int
	// unhealthy is the machine whose pod is not ready.
	unhealthy byte
}

type lanLink struct {
	*lan
	protocol protocol
	own      net.HardwareAddr
	heard    chan<- message
}

func (l *lan) plug(id byte, ip netip.Addr, heard chan<- message) *lanLink {
	l.Lock()
	defer l.Unlock()
	mac := net.HardwareAddr{2, 0, 0, 0, 0, id}
	plugged := &lanLink{l, protocolFor(ip, mac), mac, heard}
	l.links[plugged] = true
	return plugged
}

func (l *lanLink) send(f frame) error {
	l.Lock()
	defer l.Unlock()
	for other := range l.links {
		reaches := other != l && l.side[other.own[5]] == l.side[l.own[5]] && (f.to[0]&1 == 1 || bytes.Equal(f.to, other.own))
		if m, relevant := other.protocol.parse(f.data, l.own); reaches && relevant {
			other.heard <- m
		}
	}
	return nil
}

func (l *lanLink) mac() net.HardwareAddr  { return l.own }
func (l *lanLink) probe() error           { return l.send(l.protocol.probe()) }
func (l *lanLink) announce() error        { return l.send(l.protocol.announce()) }
func (l *lanLink) answer(m message) error { return l.send(l.protocol.answer(m)) }
func (l *lanLink) close()                 { l.change(func() { delete(l.links, l) }) }

func (l *lan) change(do func()) {
	l.Lock()
	defer l.Unlock()
	do()
}

// host is a machine's interface and its kube-proxy.
type host struct {
	machine.Kernel
	lan *lan
	id  byte
}

func (host) Addresses() []machine.Address {
	return []machine.Address{{Subnet: netip.MustParsePrefix("192.0.2.0/24"), Device: "eth0"}, {Subnet: netip.MustParsePrefix("2001:db8::/64"), Device: "eth0"}}
}

func (h host) RoundTrip(request *http.Request) (*http.Response, error) {
	response := &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(""))}
	h.lan.change(func() {
		if request.URL.Port() == "30000" && h.lan.unhealthy == h.id {
			response.StatusCode = http.StatusServiceUnavailable
		}
	})
	return response, nil
}

func (l *lan) start(ctx context.Context, id byte, ip netip.Addr) *speaker {
	h := host{lan: l, id: id}
	m := &machine.Machine{Kernel: h, Notef: func(string, ...any) {}, Connect: func(*rest.Config) (*http.Client, error) { return &http.Client{Transport: h}, nil }}
	s := newSpeaker(m, "http://proxy.test/livez", func(_ string, ip netip.Addr, heard chan<- message) (link, error) { return l.plug(id, ip, heard), nil })
	s.want(map[netip.Addr]string{ip: "http://proxy.test:30000/healthz"})
	go s.run(ctx)
	return s
}

// holders asks the LAN for an address, as a client would, and returns those who answer.
func (l *lan) holders(ip netip.Addr) (ids []byte) {
	synctest.Wait()
	heard := make(chan message, 64)
	client := l.plug(99, ip, heard)
	defer client.close()
	_ = client.probe()
	synctest.Wait()
	for len(heard) > 0 {
		if m := <-heard; !m.asks {
			ids = append(ids, m.mac[5])
		}
	}
	return ids
}

func eachFamily(t *testing.T, test func(*testing.T, *lan, netip.Addr)) {
	for _, ip := range []string{"192.0.2.240", "2001:db8::240"} {
		synctest.Test(t, func(t *testing.T) {
			test(t, &lan{links: map[*lanLink]bool{}, side: map[byte]int{}}, netip.MustParseAddr(ip))
		})
	}
}

func TestOneNodeHoldsAnAddressAndAnotherTakesOver(t *testing.T) {
	eachFamily(t, func(t *testing.T, l *lan, ip netip.Addr) {
		want := func(when string, wait time.Duration, id byte) {
			if time.Sleep(wait); !bytes.Equal(l.holders(ip), []byte{id}) {
				t.Errorf("%s, %s is held by %v, not by %d", when, ip, l.holders(ip), id)
			}
		}
		l.start(t.Context(), 2, ip)
		want("at first", 4500*time.Millisecond, 2)
		l.start(t.Context(), 1, ip)
		want("after another node has come", time.Minute, 2)
		l.change(func() { l.side[2] = 1 })
		want("after the holder is cut off", (silentFor+maxProbes)*tick, 1)
		l.change(func() { l.side[2] = 0 })
		want("after the LAN is whole again", announceEvery*tick, 1)
		l.change(func() { l.unhealthy = 1 })
		want("after the holder's pod has failed", surveyEvery+(silentFor+maxProbes)*tick, 2)
	})
}

func TestAnAddressOfAnotherMachineIsNotTaken(t *testing.T) {
	eachFamily(t, func(t *testing.T, l *lan, ip netip.Addr) {
		heard := make(chan message, 64)
		defer close(heard)
		printer := l.plug(50, ip, heard)
		defer printer.close()
		go func() {
			for m := range heard {
				if m.asks {
					_ = printer.answer(m)
				}
			}
		}()
		s, elsewhere := l.start(t.Context(), 1, ip), netip.MustParseAddr("198.51.100.1")
		s.want(map[netip.Addr]string{ip: "", elsewhere: ""})
		time.Sleep(time.Minute + tick/2)
		problems := s.problems()
		if got := l.holders(ip); !bytes.Equal(got, []byte{50}) || !strings.Contains(problems[ip], "02:00:00:00:00:32") || !strings.Contains(problems[elsewhere], "subnet") {
			t.Errorf("%s is held by %v, and the node says %v", ip, got, problems)
		}
	})
}

func FuzzParse(f *testing.F) {
	mac := net.HardwareAddr{2, 0, 0, 0, 0, 1}
	protocols := []protocol{protocolFor(netip.MustParseAddr("192.0.2.240"), mac), protocolFor(netip.MustParseAddr("2001:db8::240"), mac)}
	for _, p := range protocols {
		f.Add(p.probe().data)
		f.Add(p.announce().data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		listening(string(data), "TCP")
		for _, p := range protocols {
			if question, ok := p.parse(data, mac); ok && question.asks {
				if answer, ok := p.parse(p.answer(question).data, mac); !ok || answer.asks {
					t.Errorf("the answer to %x is read as %+v", data, answer)
				}
			}
		}
	})
}
