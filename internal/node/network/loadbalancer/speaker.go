package loadbalancer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"hyperpack/internal/node/machine"
)

// The holder of an address announces it every announceEvery ticks. After silentFor ticks without that, the other nodes
// ask for the address once a tick, and take it when maxProbes questions have had no answer: 7 seconds in all.
const (
	tick                                = time.Second
	announceEvery, silentFor, maxProbes = 2, 4, 3
	// foreignAfter is how many times in a row an address answers unannounced before it counts as another machine's.
	foreignAfter = 3
	// surveyEvery is the time between checks that the node can still serve its addresses.
	surveyEvery = 3 * time.Second
	// retryEvery is the time between tries to open an address, since each lists all interfaces.
	retryEvery = 15 * time.Second
)

// floating is this node's view of one address.
type floating struct {
	link link
	held bool
	// ticks counts from the last sign of another holder, or from taking the address.
	ticks int
	// unannounced counts the answers that came only when this node asked.
	unannounced int
}

type failure struct {
	err error
	at  time.Time
}

// speaker holds floating addresses by answering for them. It puts none on an interface, so the host's own servers
// do not listen there, and an address is free as soon as its holder's process or machine dies.
type speaker struct {
	m     *machine.Machine
	open  opener
	proxy string
	// wanted carries each address with the URL of its Service's health check, if that has one.
	wanted chan map[netip.Addr]string
	heard  chan message
	// failed has the addresses that could not be opened.
	failed map[netip.Addr]failure

	mutex     sync.Mutex
	addresses map[netip.Addr]*floating
	trouble   map[netip.Addr]string
}

func newSpeaker(m *machine.Machine, proxy string, open opener) *speaker {
	return &speaker{
		m: m, open: open, proxy: proxy,
		wanted: make(chan map[netip.Addr]string, 1), heard: make(chan message, 64),
		addresses: map[netip.Addr]*floating{}, trouble: map[netip.Addr]string{}, failed: map[netip.Addr]failure{},
	}
}

// want replaces the addresses to compete for. They stay until the next call, also while the API server is down.
func (s *speaker) want(addresses map[netip.Addr]string) {
	select {
	case <-s.wanted:
	default:
	}
	s.wanted <- addresses
}

// problems says why this node cannot hold an address.
func (s *speaker) problems() map[netip.Addr]string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return maps.Clone(s.trouble)
}

func (s *speaker) run(ctx context.Context) {
	var hearing sync.WaitGroup
	defer hearing.Wait()
	defer s.survey(ctx, nil)
	hearing.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case heard := <-s.heard:
				s.hear(heard)
			}
		}
	})
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var wanted map[netip.Addr]string
	var surveyed time.Time
	for {
		if len(wanted) == 0 {
			ticker.Stop()
		}
		select {
		case <-ctx.Done():
			return
		case next := <-s.wanted:
			if len(wanted) == 0 {
				ticker.Reset(tick)
			}
			wanted = next
			s.survey(ctx, wanted)
		case now := <-ticker.C:
			if s.step(); now.Sub(surveyed) >= surveyEvery {
				surveyed = now
				s.survey(ctx, wanted)
			}
		}
	}
}

// survey starts competing for the wanted addresses that this node can serve, and stops for all others.
func (s *speaker) survey(ctx context.Context, wanted map[netip.Addr]string) {
	s.mutex.Lock()
	current := maps.Clone(s.addresses)
	s.mutex.Unlock()
	failed := map[netip.Addr]error{}
	for ip, healthURL := range wanted {
		// With externalTrafficPolicy Local, kube-proxy drops the traffic unless a pod of the Service is ready here.
		if healthURL != "" && !s.answers(ctx, healthURL) {
			failed[ip] = errors.New("the Service has externalTrafficPolicy Local, and no ready pod")
		} else if last := s.failed[ip]; last.err != nil && time.Since(last.at) < retryEvery {
			failed[ip] = last.err
		} else if current[ip] == nil {
			current[ip], failed[ip] = s.join(ctx, ip)
			s.failed[ip] = failure{failed[ip], time.Now()}
		}
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	maps.DeleteFunc(s.trouble, func(ip netip.Addr, _ string) bool { return s.addresses[ip] == nil })
	for ip, f := range current {
		if _, isWanted := wanted[ip]; isWanted && failed[ip] == nil {
			s.addresses[ip] = f
		} else if f != nil {
			s.leave(ip, f)
		}
	}
	for ip, err := range failed {
		if err != nil {
			s.trouble[ip] = err.Error()
		}
	}
}

func (s *speaker) join(ctx context.Context, ip netip.Addr) (*floating, error) {
	if !s.answers(ctx, s.proxy) {
		return nil, errors.New("kube-proxy is not healthy; see `hyperkube node status`")
	}
	device := ""
	for _, own := range s.m.Kernel.Addresses() {
		if own.IP == ip {
			return nil, fmt.Errorf("%s has that address; take it out of the range", own.Device)
		} else if own.Subnet.Contains(ip) && device == "" {
			device = own.Device
		}
	}
	if device == "" {
		return nil, errors.New("no interface is in its subnet; use spare addresses of the nodes' LAN")
	}
	opened, err := s.open(device, ip, s.heard)
	if err != nil {
		return nil, fmt.Errorf("listening on %s: %w", device, err)
	}
	return &floating{link: opened, ticks: silentFor - 1}, nil
}

func (s *speaker) leave(ip netip.Addr, f *floating) {
	if f.held {
		s.m.Notef("load balancer: no longer holding %s", ip)
	}
	f.link.close()
	delete(s.addresses, ip)
	delete(s.trouble, ip)
}

// answers asks one of kube-proxy's health servers.
func (s *speaker) answers(ctx context.Context, url string) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	response, err := s.m.Request(ctx, &rest.Config{}, http.MethodGet, url)
	return err == nil && response.Code == http.StatusOK
}

func (s *speaker) step() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for ip, f := range s.addresses {
		var err error
		switch f.ticks++; {
		case f.held && f.ticks%announceEvery == 0:
			err = f.link.announce()
		case f.held || f.ticks < silentFor:
		case f.ticks < silentFor+maxProbes:
			err = f.link.probe()
		default:
			s.m.Notef("load balancer: holding %s", ip)
			f.held, f.ticks, f.unannounced = true, 0, 0
			delete(s.trouble, ip)
			err = f.link.announce()
		}
		if err != nil {
			// The interface is down or gone. A later survey opens it again.
			s.leave(ip, f)
		}
	}
}

func (s *speaker) hear(heard message) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	f := s.addresses[heard.ip]
	switch {
	case f == nil || bytes.Equal(heard.mac, f.link.mac()):
	case heard.asks:
		if f.held {
			_ = f.link.answer(heard) // The asker tries again.
		}
	case f.held && bytes.Compare(f.link.mac(), heard.mac) < 0:
		// Two nodes took it at once, or a split LAN is whole again. The lower MAC address keeps it.
		if f.ticks > 0 {
			f.ticks, _ = 0, f.link.announce()
		}
	default:
		if f.held {
			s.m.Notef("load balancer: leaving %s to %s", heard.ip, heard.mac)
		} else if f.ticks >= silentFor {
			if f.unannounced++; f.unannounced >= foreignAfter {
				s.trouble[heard.ip] = fmt.Sprintf("another machine (%s) answers for that address; take it out of the range", heard.mac)
			}
		} else if heard.announces {
			f.unannounced = 0
			delete(s.trouble, heard.ip)
		}
		f.held, f.ticks = false, 0
	}
}
