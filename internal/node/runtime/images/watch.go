package images

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"hyperpack/internal/node/machine"
)

// An import is looked at once a second. These count looks, which a step of the clock does not upset.
const (
	// stallLooks is how long it may go without progress.
	stallLooks = 30
	// busyLooks of those must find the runtime at work, for that to count as progress.
	busyLooks = 5
	// unpackLooks is how long work alone counts, with no byte of the archive taken.
	unpackLooks = 3600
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

// stall is why work that still runs is to be ended.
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
			if busy++; busy == busyLooks {
				idle, busy = 0, 0
			}
		}
		switch {
		case l.Timeout > 0:
		case idle >= stallLooks:
			return stall{fmt.Errorf("%s %w: it made no progress for %d s", l.runtime.Name, errHung, stallLooks)}
		case sinceBytes >= unpackLooks:
			return stall{machine.Permanent(fmt.Errorf(
				"%s has been busy for an hour without finishing; look for disk errors in `journalctl -k`", l.runtime.Name))}
		}
	}
}
