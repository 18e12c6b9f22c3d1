// Package monitor restarts what has hung. systemd and the kubelet already restart what has exited.
package monitor

import (
	"context"
	"errors"
	"io"
	"time"

	"hyperpack/internal/node/host"
)

// Policy is how patient the monitor is.
type Policy struct {
	// Interval lies between rounds, and Timeout bounds one probe.
	Interval, Timeout time.Duration
	// Grace is how long something that has just started is left alone. It doubles, up to MaxBackoff,
	// with each restart that does not help.
	Grace, MaxBackoff time.Duration
	// Failures is how many probes in a row must fail.
	Failures int
}

// DefaultPolicy restarts a hung server within a minute.
var DefaultPolicy = Policy{Interval: 10 * time.Second, Timeout: 5 * time.Second, Grace: time.Minute, MaxBackoff: 15 * time.Minute, Failures: 3}

// target is something to watch.
type target struct {
	name string
	// needs names the target whose failure would explain this one's.
	needs string
	// instance identifies the running process. It is "" for a target that was stopped on purpose.
	instance func(context.Context) (string, error)
	probe    func(context.Context) error
	restart  func(context.Context) error
}

// history is what the monitor remembers of a target.
type history struct {
	instance string
	failures int
	// backoff is 0 for a target that needed no restart lately.
	backoff time.Duration
	// spared is the time before which failures do not count.
	spared, lastFailure time.Time
}

// Monitor watches this node.
type Monitor struct {
	Policy
	Now   func() time.Time
	Notef host.Notef

	targets   func() ([]target, error)
	lock      func() (io.Closer, error)
	histories map[string]*history
}

// New returns the monitor of the running machine.
func New(policy Policy, now func() time.Time, notef host.Notef) *Monitor {
	return &Monitor{
		Policy: policy, Now: now, Notef: notef, histories: map[string]*history{},
		targets: func() ([]target, error) { return nodeTargets(now) },
		lock:    func() (io.Closer, error) { return host.NodeLock.Try() },
	}
}

// Run watches until the context ends.
func (m *Monitor) Run(ctx context.Context) error {
	for {
		if err := m.round(ctx); err != nil {
			return err
		}
		if host.Sleep(ctx, m.Interval) != nil {
			return nil //nolint:nilerr // Being told to stop is how a monitor ends well.
		}
	}
}

func (m *Monitor) round(ctx context.Context) error {
	targets, err := m.targets()
	failing := map[string]bool{}
	for _, t := range targets {
		if m.histories[t.name] == nil {
			m.histories[t.name] = &history{}
		}
		if h := m.histories[t.name]; failing[t.needs] {
			h.failures = 0
		} else {
			failing[t.name] = !m.watch(ctx, t, h)
		}
	}
	return err
}

// watch probes a target, restarts it if the time has come, and reports whether it works.
func (m *Monitor) watch(ctx context.Context, t target, h *history) bool {
	probing, cancel := context.WithTimeout(ctx, m.Timeout)
	defer cancel()
	instance, err := t.instance(probing)
	if err != nil || instance == "" {
		// It is not ours to restart, but something else may be running it.
		h.failures = 0
		return t.probe(probing) == nil
	}
	now := m.Now()
	if instance != h.instance {
		h.instance, h.failures = instance, 0
		if started := now.Add(m.Grace); started.After(h.spared) {
			h.spared = started
		}
	}
	if err = t.probe(probing); err == nil {
		if h.failures = 0; now.Sub(h.lastFailure) > m.MaxBackoff {
			h.backoff = 0
		}
		return true
	}
	if h.lastFailure = now; now.Before(h.spared) || ctx.Err() != nil {
		return false
	}
	held, lockErr := m.lock()
	if errors.Is(lockErr, host.ErrLocked) {
		// An install or a set-up stops servers on purpose.
		h.failures = 0
		return false
	} else if lockErr == nil {
		defer held.Close()
	}
	if h.failures++; h.failures < m.Failures {
		m.Notef("%s: %v (%d of %d)", t.name, err, h.failures, m.Failures)
		return false
	}
	h.backoff = min(max(2*h.backoff, m.Grace), m.MaxBackoff)
	h.failures, h.spared = 0, now.Add(h.backoff)
	m.Notef("restarting %s, and not again within %s: %v", t.name, h.backoff, err)
	restarting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := t.restart(restarting); err != nil {
		m.Notef("%s: %v", t.name, err)
	}
	return false
}
