package images

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"hyperpack/internal/node/machine"
)

// An import is polled once a second. These limits count polls, so a step of the clock does not affect them.
const (
	// stallPolls is how long it may go without progress.
	stallPolls = 30
	// busyPolls of those must find the runtime busy, for that to count as progress.
	busyPolls = 5
	// unpackPolls is how long the runtime may be busy without reading from the archive.
	unpackPolls = 3600
)

// meter counts the bytes that the runtime has taken.
type meter struct{ atomic.Int64 }

func (m *meter) Write(p []byte) (int, error) {
	m.Add(int64(len(p)))
	return len(p), nil
}

// watch runs work, and ends it if the runtime neither takes bytes nor is busy.
func (l *Loader) watch(ctx context.Context, work func(context.Context, *meter) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var sent meter
	done := make(chan error, 1)
	go func() { done <- work(ctx, &sent) }()
	err := l.follow(done, &sent)
	if stall, stalled := err.(stall); stalled { //nolint:errorlint // Only follow's own verdict is meant.
		cancel(stall.error)
		if <-done == nil {
			return nil
		}
		return stall.error
	}
	return err
}

// stall is the reason to cancel an import that is still running.
type stall struct{ error }

func (l *Loader) follow(done <-chan error, sent *meter) error {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	var deadline <-chan time.Time
	if l.Timeout > 0 {
		deadline = time.After(l.Timeout)
	}
	var bytes int64
	for sinceBytes, idle, busy := 0, 0, 0; ; sinceBytes, idle = sinceBytes+1, idle+1 {
		select {
		case err := <-done:
			return err
		case <-deadline:
			return stall{fmt.Errorf("%s %w: the import took over %s", l.runtime.Name, errHung, l.Timeout)}
		case <-ticker.C:
		}
		if now := sent.Load(); now != bytes {
			bytes, sinceBytes, idle, busy = now, 0, 0, 0
		} else if l.runtime.Busy(l.m) {
			if busy++; busy == busyPolls {
				idle, busy = 0, 0
			}
		}
		switch {
		case l.Timeout > 0:
		case idle >= stallPolls:
			return stall{fmt.Errorf("%s %w: it made no progress for %d s", l.runtime.Name, errHung, stallPolls)}
		case sinceBytes >= unpackPolls:
			return stall{machine.Permanent(fmt.Errorf(
				"%s has been busy for an hour without finishing; look for disk errors in `journalctl -k`", l.runtime.Name))}
		}
	}
}
