package condition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
)

// lenientWait is long enough for a new node's peers to learn of it.
const lenientWait = 30 * time.Second

// Await waits for each condition of Started or Ready in turn. The limit is for a wait without progress.
func (s Subject) Await(ctx context.Context, verdict Verdict, limit time.Duration) error {
	s.verdict, s.watch, s.served = verdict, health.NewWatch(s.Machine, s.Node), map[builtin.Name]bool{}
	for _, c := range s.rows(verdict) {
		wait := limit
		if c.Lenient {
			wait = min(limit, lenientWait)
		}
		var f Finding
		err := s.watch.Await(ctx, wait, func(context.Context) error {
			// Starting a pod on a slow machine takes longer than the watch gives one try.
			limited, cancel := context.WithTimeout(ctx, wait)
			defer cancel()
			s.refresh(limited)
			switch f = c.Probe(limited, &s); {
			case f.Level != Fail:
				return nil
			case f.Fatal:
				return machine.Permanent(errors.New(f.Detail))
			}
			return errors.New(f.Detail)
		})
		f.Check = c.Name
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case f.Fatal:
			return fmt.Errorf("%s\n  Remedy: %s", f.Detail, f.Remedy)
		case err != nil && (!c.Lenient || !s.Recovering || machine.IsPermanent(err)):
			return s.firstCause(ctx, c, wait, f, err)
		case err != nil || f.Level == Warn:
			s.Notef("warning: %s: %s; %s", c.Name, f.Detail, f.Remedy)
		}
	}
	return nil
}

// firstCause judges the whole node after a wait for a condition has ended with a finding and an error.
// It returns the failure that explains them, or else that finding with all its details.
func (s Subject) firstCause(ctx context.Context, c Condition, wait time.Duration, last Finding, err error) error {
	s.verdict = Check
	all := s.probe(ctx, s.rows(Check))
	failing := func(name string) Finding {
		if i := slices.IndexFunc(all, func(f Finding) bool { return f.Check == name && f.Level == Fail }); i >= 0 {
			return all[i]
		}
		return Finding{}
	}
	if server := new(health.Fault); errors.As(err, &server) && (!c.Lenient || machine.IsPermanent(err)) {
		// The watch has named a server. Only a fault outside the servers says more.
		if cause := failing("servers").Cause; !slices.Contains([]string{"", "runtime", "crash loops", "API servers"}, cause) {
			return errors.Join(Findings{failing(cause)}.Err(), err)
		}
		return err
	}
	if now := failing(c.Name); now.Level == Fail {
		last = failing(cmp.Or(now.Cause, c.Name))
	}
	return fmt.Errorf("no progress for %s: %w", wait, Findings{last}.Err())
}
