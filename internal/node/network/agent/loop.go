package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// reconcile programs the kernel, and sums up the result. If periodic, it also checks what has no events.
type reconcile func(ctx context.Context, periodic bool) (summary string, err error)

// loop repeats a reconcile, and remembers how the last one went.
type loop struct {
	name  string
	notef func(string, ...any)
	woken chan struct{}
	// pending says that wakeSoon has set a timer.
	pending atomic.Bool

	mutex   sync.Mutex
	summary string
	problem error
}

const (
	firstRetry, lastRetry = 100 * time.Millisecond, 10 * time.Second
	// passLimit ends an nft that hangs.
	passLimit = time.Minute
	// linesShown keeps a fault that concerns every node from filling the log.
	linesShown = 5
)

func newLoop(name string, notef func(string, ...any)) *loop {
	return &loop{name: name, notef: notef, woken: make(chan struct{}, 1), problem: errors.New("not programmed yet")}
}

// wake asks for a pass. Any number of changes during one pass cost one more.
func (l *loop) wake() {
	select {
	case l.woken <- struct{}{}:
	default:
	}
}

// wakeSoon is wake for the kernel's events. The delay joins a burst into one pass, and bounds the cost of a fight with
// a program that keeps undoing our work.
func (l *loop) wakeSoon() {
	if !l.pending.Swap(true) {
		time.AfterFunc(firstRetry, func() {
			l.pending.Store(false)
			l.wake()
		})
	}
}

func (l *loop) run(ctx context.Context, period time.Duration, pass reconcile) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for periodic, pause := false, firstRetry; ; {
		var retry <-chan time.Time
		if l.once(ctx, pass, periodic) {
			pause = firstRetry
		} else {
			retry, pause = time.After(pause), min(2*pause, lastRetry)
		}
		periodic = false
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			periodic = true
		case <-l.woken:
		case <-retry:
		}
	}
}

// once makes one pass, and logs only a change of health.
func (l *loop) once(ctx context.Context, pass reconcile, periodic bool) bool {
	limited, cancel := context.WithTimeout(ctx, passLimit)
	defer cancel()
	summary, problem := pass(limited, periodic)
	if ctx.Err() != nil {
		return false
	}
	before, earlier := l.report()
	l.mutex.Lock()
	l.summary, l.problem = summary, problem
	l.mutex.Unlock()
	if now, _ := l.report(); now != before && (problem != nil || earlier != nil) {
		l.notef("%s", now)
	}
	return problem == nil
}

func (l *loop) report() (line string, problem error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.problem == nil {
		return l.name + ": " + l.summary, nil
	}
	lines := strings.Split(strings.TrimSpace(l.problem.Error()), "\n")
	if more := len(lines) - linesShown; more > 0 {
		lines = append(lines[:linesShown], fmt.Sprintf("and %d more", more))
	}
	return l.name + ": " + strings.Join(lines, "; "), l.problem
}
