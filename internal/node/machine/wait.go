package machine

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	pollInterval = 200 * time.Millisecond
	// tryLimit keeps one hung try from using up the whole wait.
	tryLimit = 10 * time.Second
	// mostLimits ends a wait for something that stays busy and never gets there.
	mostLimits = 8
)

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Permanent marks an error that trying again will not cure.
func Permanent(err error) error { return permanent{err} }

// IsPermanent reports whether err was marked by Permanent.
func IsPermanent(err error) bool { return errors.As(err, &permanent{}) }

// Poll calls try until it succeeds or fails permanently. After limit it returns the last failure.
func (m *Machine) Poll(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	return m.PollWhile(ctx, limit, func(context.Context) bool { return false }, try)
}

// PollWhile is Poll with a limit that starts afresh whenever advancing says that the work has moved on
// since it was last asked. So a slow machine finishes, and a hung one fails as soon as with Poll.
func (m *Machine) PollWhile(
	ctx context.Context, limit time.Duration, advancing func(context.Context) bool, try func(context.Context) error,
) error {
	start := m.Clock.Now()
	var last error
	for moved := start; ; {
		limited, cancel := context.WithTimeout(ctx, min(limit, tryLimit))
		err := try(limited)
		cancel()
		if err == nil || IsPermanent(err) {
			return err
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		// A try that was cut short says less than the one before it.
		if last == nil || !errors.Is(err, context.DeadlineExceeded) {
			last = err
		}
		now := m.Clock.Now()
		if advancing(ctx) {
			moved = now
		}
		if now.Sub(moved) >= limit || now.Sub(start) >= mostLimits*limit {
			return last
		}
		// On a slow machine the asking must not take the processor from the work.
		const share = 50
		if err := m.Clock.Sleep(ctx, min(max(pollInterval, now.Sub(start)/share), tryLimit/2)); err != nil {
			return err
		}
	}
}

// Briefly calls try once, with the deadline that Poll gives each try.
func Briefly(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, tryLimit)
	defer cancel()
	return try(ctx)
}

// Ask is Briefly for a question that has an answer.
func Ask[T any](ctx context.Context, ask func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, tryLimit)
	defer cancel()
	return ask(ctx)
}

// Repeat runs rounds until the context ends, with one pause after a success and another after a failure.
// It logs a failure, after what, unless the round before failed in the same way.
func (m *Machine) Repeat(ctx context.Context, what string, afterSuccess, afterFailure time.Duration, round func() error) {
	for logged := ""; ctx.Err() == nil; {
		pause := afterFailure
		if err := round(); err == nil || ctx.Err() != nil {
			pause, logged = afterSuccess, ""
		} else if logged != err.Error() {
			logged = err.Error()
			m.Notef("%s: %v", what, err)
		}
		_ = m.Clock.Sleep(ctx, pause)
	}
}

// SideBySide calls do for all the items at once, and returns the results in the items' order.
func SideBySide[T, R any](items []T, do func(T) R) []R {
	results := make([]R, len(items))
	var group sync.WaitGroup
	for i, item := range items {
		group.Go(func() { results[i] = do(item) })
	}
	group.Wait()
	return results
}
