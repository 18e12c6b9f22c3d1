package host

import (
	"context"
	"errors"
	"time"
)

const (
	pollInterval = 200 * time.Millisecond
	// tryLimit keeps one hung try from using up the whole wait.
	tryLimit = 10 * time.Second
)

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Permanent marks an error that trying again will not cure.
func Permanent(err error) error { return permanent{err} }

// IsPermanent reports whether err was marked by Permanent.
func IsPermanent(err error) bool { return errors.As(err, &permanent{}) }

// Poll calls try until it succeeds or fails permanently. After limit it returns the last failure.
func Poll(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	waiting, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var last error
	for {
		err := Briefly(waiting, try)
		if err == nil || IsPermanent(err) {
			return err
		}
		// A try that the limit cut short says less than the one before it.
		if last == nil || waiting.Err() == nil {
			last = err
		}
		if Sleep(waiting, pollInterval) != nil {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return last
		}
	}
}

// Briefly calls try once, with the deadline that Poll gives each try.
func Briefly(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, tryLimit)
	defer cancel()
	return try(ctx)
}

// Sleep waits, unless the context ends first.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(duration):
		return nil
	}
}
