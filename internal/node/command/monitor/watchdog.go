package monitor

import (
	"context"
	"errors"
	"time"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
)

// Policy is how patient the watchdog is.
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
var DefaultPolicy = Policy{
	Interval: 10 * time.Second, Timeout: 5 * time.Second, Grace: time.Minute, MaxBackoff: 15 * time.Minute, Failures: 3,
}

// target is something to watch.
type target struct {
	name string
	// needs names the target whose failure would explain this one's.
	needs    string
	instance func(context.Context) (instance, error)
	probe    func(context.Context) error
	restart  func(context.Context) error
}

// instance is one run of a target. It has no id if the target was stopped or masked on purpose.
type instance struct {
	id   string
	pids []int
}

// history is what the watchdog remembers of a target.
type history struct {
	instance string
	failures int
	// backoff is 0 for a target that needed no restart lately.
	backoff time.Duration
	// spared is the time before which failures do not count.
	spared, lastFailure time.Time
	// starting is when this instance was first seen, and is zero once it has answered.
	starting time.Time
	effort   health.Effort
}

// watchdog restarts what has hung. systemd and the kubelet already restart what has exited.
type watchdog struct {
	Policy
	machine   *machine.Machine
	targets   func() ([]target, error)
	histories map[string]*history
}

func newWatchdog(m *machine.Machine, policy Policy) *watchdog {
	return &watchdog{
		Policy: policy, machine: m, histories: map[string]*history{},
		targets: func() ([]target, error) { return nodeTargets(m) },
	}
}

func (m *watchdog) run(ctx context.Context) error {
	for {
		if err := m.round(ctx); err != nil {
			return err
		}
		if m.machine.Clock.Sleep(ctx, m.Interval) != nil {
			return nil //nolint:nilerr // Being told to stop is how a loop ends well.
		}
	}
}

func (m *watchdog) round(ctx context.Context) error {
	targets, err := m.targets()
	failing := map[string]bool{}
	for _, t := range targets {
		if m.histories[t.name] == nil {
			m.histories[t.name] = &history{}
		}
		if h := m.histories[t.name]; failing[t.needs] {
			h.failures, failing[t.name] = 0, true
		} else {
			failing[t.name] = !m.watch(ctx, t, h)
		}
	}
	return err
}

// watch probes a target, restarts it if the time has come, and reports whether it works.
func (m *watchdog) watch(ctx context.Context, t target, h *history) bool {
	probing, cancel := context.WithTimeout(ctx, m.Timeout)
	defer cancel()
	run, err := t.instance(probing)
	if err != nil || run.id == "" {
		// It is not ours to restart, but something else may be running it.
		h.failures = 0
		return t.probe(probing) == nil
	}
	now := m.machine.Clock.Now()
	if run.id != h.instance {
		h.instance, h.failures, h.starting = run.id, 0, now
		if started := now.Add(m.Grace); started.After(h.spared) {
			h.spared = started
		}
	}
	if err = t.probe(probing); err == nil {
		if h.failures, h.starting = 0, (time.Time{}); now.Sub(h.lastFailure) > m.MaxBackoff {
			h.backoff = 0
		}
		return true
	}
	before := h.effort
	h.effort = health.Measure(m.machine, run.pids...)
	busy := h.effort.BusySince(before)
	if h.lastFailure = now; now.Before(h.spared) || ctx.Err() != nil {
		return false
	}
	if busy && now.Sub(h.starting) < m.MaxBackoff {
		// On a slow machine, a restart would only begin the same long start again.
		h.failures = 0
		return false
	}
	held, lockErr := m.machine.TryLock(machine.NodeLock)
	if errors.Is(lockErr, machine.ErrLocked) {
		// An install or a set-up stops servers on purpose.
		h.failures = 0
		return false
	} else if lockErr == nil {
		defer held.Close()
	}
	if h.failures++; h.failures < m.Failures {
		m.machine.Notef("%s: %v (%d of %d)", t.name, err, h.failures, m.Failures)
		return false
	}
	h.backoff = min(max(2*h.backoff, m.Grace), m.MaxBackoff)
	h.failures, h.spared = 0, now.Add(h.backoff)
	m.machine.Notef("restarting %s, and not again within %s: %v", t.name, h.backoff, err)
	restarting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := t.restart(restarting); err != nil {
		m.machine.Notef("%s: %v", t.name, err)
	}
	return false
}
