package balancer

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
)

// Source says how the balancer knows of a server. An earlier one is preferred.
type Source string

// The sources.
const (
	Listed  Source = "listed"
	KubeEnv Source = "kube-env"
	Former  Source = "former"
)

func (s Source) rank() int { return slices.Index([]Source{Listed, KubeEnv, Former}, s) }

// maxFailures is how many probes in a row a server must fail to lose its connections. One costs it only the new ones.
const maxFailures = 2

// Server is the state of one API server.
type Server struct {
	Address string `json:"address"`
	Source  Source `json:"source"`
	Ready   bool   `json:"ready"`
	// Problem is "" for a server that is ready, and for one that has not been asked.
	Problem     string `json:"problem,omitempty"`
	Connections int    `json:"connections"`
}

type member struct {
	Server
	failures int
	// forgotten says that it stays only for its connections.
	forgotten   bool
	connections map[io.Closer]bool
}

// pool holds every decision: which server to use, which to ask, and whose connections to drop.
type pool struct {
	mutex   sync.Mutex
	members []*member
	// current takes all new connections while it is ready, so that a node's clients see one history.
	current *member
	// changed is closed, and replaced, after each probe.
	changed chan struct{}
	// pick returns a number below n. A random choice spreads the workers over the servers.
	pick  func(n int) int
	notef func(string, ...any)
}

func (p *pool) find(address string) *member {
	if i := slices.IndexFunc(p.members, func(m *member) bool { return m.Address == address }); i >= 0 {
		return p.members[i]
	}
	return nil
}

// know replaces the servers.
func (p *pool) know(known Known) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, m := range p.members {
		m.forgotten, m.Source = true, Former
	}
	add := func(source Source, addresses ...string) {
		for _, address := range addresses {
			m := p.find(address)
			if m == nil {
				m = &member{Server: Server{Address: address}, connections: map[io.Closer]bool{}}
				p.members = append(p.members, m)
			}
			m.forgotten, m.Source = false, source
		}
	}
	add(Former, known.Former...)
	add(KubeEnv, known.Given)
	add(Listed, known.Listed...)
	slices.SortFunc(p.members, func(a, b *member) int {
		return cmp.Or(a.Source.rank()-b.Source.rank(), strings.Compare(a.Address, b.Address))
	})
	p.pickServer()
}

// recordProbe takes the result of a probe, or of a dial that failed.
func (p *pool) recordProbe(address string, err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	m := p.find(address)
	switch {
	case m == nil:
		return
	case err == nil:
		if m.failures > 0 {
			p.notef("%s is ready", address)
		}
		m.Ready, m.Problem, m.failures = true, "", 0
	default:
		if m.failures == 0 || errors.Is(err, errReplaced) && m.Problem != err.Error() {
			p.notef("%s is not ready: %v", address, err)
		}
		m.Ready, m.Problem, m.failures = false, err.Error(), m.failures+1
	}
	if errors.Is(err, errReplaced) {
		// No server at all is better than this one.
		p.drop(m)
	}
	p.pickServer()
}

func (p *pool) isReady(address string) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	m := p.find(address)
	return m != nil && m.Ready
}

func (p *pool) drop(m *member) {
	if len(m.connections) > 0 {
		p.notef("dropping %d connections to %s", len(m.connections), m.Address)
	}
	for connection := range m.connections {
		connection.Close()
	}
	clear(m.connections)
}

// pickServer chooses the current server, and drops connections only where there is a better place for them.
func (p *pool) pickServer() {
	var best []*member
	for _, m := range p.members {
		if m.Ready && !m.forgotten && (best == nil || m.Source == best[0].Source) {
			best = append(best, m)
		}
	}
	if best == nil {
		p.current = nil
	} else if !slices.Contains(best, p.current) {
		p.current = best[p.pick(len(best))]
		p.notef("using %s", p.current.Address)
	}
	for _, m := range p.members {
		if p.current == nil {
			break
		}
		outranked := m.forgotten || m.Source.rank() > p.current.Source.rank()
		if outranked {
			// It is asked no more, so what it last said must not count later.
			m.Ready, m.Problem, m.failures = false, "", 0
		}
		if outranked || m.failures >= maxFailures {
			p.drop(m)
		}
	}
	p.members = slices.DeleteFunc(p.members, func(m *member) bool { return m.forgotten && len(m.connections) == 0 })
	close(p.changed)
	p.changed = make(chan struct{})
}

// due returns the servers to ask. While the current one is ready, its spare peers are asked only with all,
// and addresses that the cluster does not list are left alone.
func (p *pool) due(all bool) (addresses []string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, m := range p.members {
		switch {
		case m.forgotten, p.current != nil && m.Source.rank() > p.current.Source.rank():
		case all, p.current == nil, m == p.current, len(m.connections) > 0:
			addresses = append(addresses, m.Address)
		}
	}
	return addresses
}

// choice returns the server to use, or "" and a channel that is closed when there may be one.
func (p *pool) choice() (string, <-chan struct{}) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.current == nil {
		return "", p.changed
	}
	return p.current.Address, nil
}

// attach registers a connection to be dropped with its server, and returns a function that unregisters it.
func (p *pool) attach(address string, connection io.Closer) (detach func()) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	m := p.find(address)
	if m == nil {
		connection.Close()
		return func() {}
	}
	m.connections[connection] = true
	return func() {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		delete(m.connections, connection)
	}
}

func (p *pool) servers() (all Servers) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, m := range p.members {
		m.Connections = len(m.connections)
		all = append(all, m.Server)
	}
	return all
}

// Servers is all that a balancer knows, the preferred ones first.
type Servers []Server

// Err says why no server is ready, or is nil if one is.
func (all Servers) Err() error {
	var problems []string
	for _, s := range all {
		if s.Ready {
			return nil
		}
		problems = append(problems, s.Address+": "+cmp.Or(s.Problem, "no answer yet"))
	}
	return errors.New("no API server is ready; " + strings.Join(problems, "; "))
}
