// Package retry repeats a request to a server for as long as another try may help.
package retry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

// Transient is a failure that another try may not meet.
type Transient struct {
	Err error
	// After is how long the server asked us to wait.
	After time.Duration
	// Costly failures take long to find out, so the same one twice in a row is final.
	Costly bool
}

func (t *Transient) Error() string { return t.Err.Error() }

// Policy says how patient to be.
type Policy struct {
	Attempts int
	// Backoff is the first wait, which doubles each time. MaxWait caps it, and what a server asks for.
	Backoff, MaxWait time.Duration
	// Advice, if set, ends the message when the tries are used up.
	Advice string
	// Notef, if set, is told of each retry.
	Notef func(format string, args ...any)
}

// Do calls try until it succeeds or another call would not help. What it returns is never
// Transient, so retries do not multiply when they are nested.
func (p Policy) Do(ctx context.Context, what string, try func() error) error {
	backoff, previous := p.Backoff, ""
	for attempt := 1; ; attempt++ {
		err := try()
		var passing *Transient
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !errors.As(err, &passing):
			return err
		case attempt >= p.Attempts || passing.Costly && passing.Error() == previous:
			if err = fmt.Errorf("%w (tried %d times)", passing.Err, attempt); p.Advice != "" {
				err = fmt.Errorf("%w; %s", err, p.Advice)
			}
			return err
		}
		wait := min(max(backoff, passing.After), p.MaxWait)
		backoff, previous = min(2*backoff, p.MaxWait), passing.Error()
		if p.Notef != nil {
			p.Notef("%s: %v; trying again in %s", what, passing.Err, wait)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// After reads both forms of Retry-After. A date is measured against the server's own clock.
func After(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	then, thenErr := http.ParseTime(value)
	now, nowErr := http.ParseTime(header.Get("Date"))
	if thenErr != nil || nowErr != nil {
		return 0
	}
	return then.Sub(now)
}
