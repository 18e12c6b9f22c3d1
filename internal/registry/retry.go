package registry

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// maxWait caps what a registry's Retry-After can ask for.
const maxWait = time.Minute

// transient is a failure that another try may not meet.
type transient struct {
	error
	// after is how long the registry asked us to wait.
	after time.Duration
	// stalled failures take long to find out, so the second in a row is final.
	stalled bool
}

// retry calls try until it succeeds or another call would not help. What it returns is never
// transient, so retries do not multiply when they are nested.
func (c *Client) retry(ctx context.Context, what string, try func() error) error {
	backoff, stalledBefore := c.options.Backoff, false
	for attempt := 1; ; attempt++ {
		err := try()
		var passing *transient
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !errors.As(err, &passing):
			return err
		case attempt >= c.options.Attempts || passing.stalled && stalledBefore:
			return fmt.Errorf("%w (tried %d times); run the same command again once the registry is well", passing.error, attempt)
		}
		wait := min(max(backoff, passing.after), maxWait)
		backoff, stalledBefore = min(2*backoff, maxWait), passing.stalled
		if c.options.Notef != nil {
			c.options.Notef("%s: %v; trying again in %s", what, passing.error, wait)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
