// Package balancer connects a worker to the API servers: a relay on loopback that learns them from the
// cluster, uses one that is ready, and drops its connections to one that is not. TLS passes through it.
package balancer

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Pace is how often and how patiently a balancer probes.
type Pace struct {
	// Period is the time between probes of a server that is in use, and Timeout bounds one probe or dial.
	Period, Timeout time.Duration
}

// DefaultPace leaves a silent server within 7 s. The timeout is above the 2 s that a server gives its etcd.
var DefaultPace = Pace{Period: time.Second, Timeout: 3 * time.Second}

// Every so many periods, the spare servers are asked too, and the list is read.
const periodsPerRound = 5

// Every so many periods, kube-env's address is asked whether it leads to a restored cluster.
const periodsPerLookout = 12 * periodsPerRound

// Dial opens a TCP connection.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// Balancer relays connections. As an http.Handler it reports its state.
type Balancer struct {
	pace    Pace
	machine *machine.Machine
	dial    Dial
	asker   asker
	pool    *pool
	given   string
	known   Known
	// probing holds the servers whose probe is under way.
	probing sync.Map
	// mark is known.Revision, as the probes raise it.
	mark atomic.Int64
}

// New returns the balancer of a worker whose kube-env gives this host:port.
func New(m *machine.Machine, given string, dial Dial, pace Pace) (_ *Balancer, err error) {
	b := &Balancer{pace: pace, machine: m, dial: dial, given: given, pool: &pool{changed: make(chan struct{}), pick: rand.IntN, notef: m.Notef}}
	if b.known, err = loadKnown(m, given); err != nil {
		m.Notef("warning: starting from %s alone, since %v", given, err)
	}
	b.pool.know(b.known)
	b.mark.Store(b.known.Revision)
	b.asker, err = newAsker(m)
	return b, err
}

// Run relays what the listener accepts, until the context ends.
func (b *Balancer) Run(ctx context.Context, listener net.Listener) {
	var running sync.WaitGroup
	defer running.Wait()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	running.Go(func() { b.probe(ctx) })
	running.Go(func() { b.learn(ctx) })
	for ctx.Err() == nil {
		if client, err := listener.Accept(); err == nil {
			running.Go(func() { b.relay(ctx, client) })
		} else if ctx.Err() == nil {
			// Descriptors may be free again in a moment.
			b.machine.Notef("%v", err)
			_ = b.machine.Clock.Sleep(ctx, b.pace.Period)
		}
	}
}

// probe asks each server by itself, so that a silent one delays no other.
func (b *Balancer) probe(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for period := 0; ctx.Err() == nil; period++ {
		round, lookout := period%periodsPerRound == 0, period%periodsPerLookout == 0
		if lookout {
			running.Go(func() {
				limited, cancel := context.WithTimeout(ctx, b.pace.Timeout)
				defer cancel()
				_ = b.checkRevision(limited, b.given) // Only a higher revision counts.
			})
		}
		for _, server := range b.pool.due(round) {
			if _, busy := b.probing.LoadOrStore(server, true); !busy {
				running.Go(func() {
					defer b.probing.Delete(server)
					limited, cancel := context.WithTimeout(ctx, b.pace.Timeout)
					defer cancel()
					err := b.asker.ready(limited, server)
					if err == nil && (!b.pool.isReady(server) || lookout || round && b.mark.Load() > 0) {
						err = b.checkRevision(limited, server)
					}
					if ctx.Err() == nil {
						b.pool.recordProbe(server, err)
					}
				})
			}
		}
		_ = b.machine.Clock.Sleep(ctx, b.pace.Period)
	}
}

// learn follows the cluster's list, and saves it.
func (b *Balancer) learn(ctx context.Context) {
	saved, told := b.known, ""
	for ctx.Err() == nil {
		server := b.await(ctx)
		if server == "" {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, b.pace.Timeout)
		listed, err := b.asker.list(limited, server)
		cancel()
		if err != nil {
			err = fmt.Errorf("asking %s for the API servers: %w", server, err)
		} else if next := b.known.with(listed); !reflect.DeepEqual(next, b.known) {
			b.machine.Notef("the API servers are %s", strings.Join(listed, ", "))
			b.known = next
			b.pool.know(next)
		}
		if b.known.Revision = b.mark.Load(); !reflect.DeepEqual(saved, b.known) {
			// With a full disk it goes on from memory.
			if err = state.BalancerFile.Write(b.machine, state.KnownServers(b.known)); err == nil {
				saved = b.known
			}
		}
		if err != nil && err.Error() != told && ctx.Err() == nil {
			b.machine.Notef("warning: %v", err)
		}
		told = fmt.Sprint(err)
		pause := periodsPerRound * b.pace.Period
		if len(b.known.Listed) == 0 {
			pause = b.pace.Period
		}
		_ = b.machine.Clock.Sleep(ctx, pause)
	}
}

// await returns the server to use, or "" if none gets ready within the time of a probe.
func (b *Balancer) await(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, b.pace.Timeout)
	defer cancel()
	for {
		server, changed := b.pool.choice()
		if server != "" {
			return server
		}
		select {
		case <-ctx.Done():
			return ""
		case <-changed:
		}
	}
}

// connect dials the current server, and on failure the next. A server that is not ready is the last resort:
// it may serve some requests, and its own error says more than a closed connection.
func (b *Balancer) connect(ctx context.Context) (string, net.Conn) {
	dial := func(server string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, b.pace.Timeout)
		defer cancel()
		return b.dial(ctx, "tcp", server)
	}
	for range b.pool.servers() {
		server := b.await(ctx)
		if server == "" {
			break
		}
		connection, err := dial(server)
		if err == nil {
			return server, connection
		} else if ctx.Err() == nil {
			b.pool.recordProbe(server, err)
		}
	}
	for _, server := range b.pool.servers() {
		if server.Source == Former {
			break
		}
		if b.mayBeReplaced(ctx, server.Address) {
			continue
		}
		if connection, err := dial(server.Address); err == nil {
			return server.Address, connection
		}
	}
	return "", nil
}

// link is a relayed connection's two halves.
type link struct{ client, server net.Conn }

func (l *link) Close() error {
	l.server.Close()
	return l.client.Close()
}

func (b *Balancer) relay(ctx context.Context, client net.Conn) {
	address, server := b.connect(ctx)
	if server == nil {
		client.Close()
		return
	}
	l := &link{client, server}
	defer b.pool.attach(address, l)()
	defer context.AfterFunc(ctx, func() { l.Close() })()
	// TLS has no use for a half-closed connection, so the end of either way ends both.
	go func() {
		_, _ = io.Copy(server, client)
		l.Close()
	}()
	_, _ = io.Copy(client, server)
	l.Close()
}

// The paths that a balancer answers.
const (
	LivePath    = "/livez"
	ReadyPath   = "/readyz"
	serversPath = "/servers"
)

func (b *Balancer) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	switch servers := b.pool.servers(); request.URL.Path {
	case LivePath:
	case ReadyPath:
		if err := servers.Err(); err != nil {
			http.Error(w, "[-]"+err.Error(), http.StatusServiceUnavailable)
		}
	case serversPath:
		_ = json.NewEncoder(w).Encode(servers) // It fails only if the client has left.
	default:
		http.NotFound(w, request)
	}
}
