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
		switch server := new(health.Fault); {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.As(err, &server):
			return err
		case f.Fatal:
			return fmt.Errorf("%s\n  Remedy: %s", f.Detail, f.Remedy)
		case err != nil && (!c.Lenient || !s.Recovering):
			return fmt.Errorf("no progress for %s: %w", wait, s.firstCause(ctx, f))
		case err != nil || f.Level == Warn:
			s.Notef("warning: %s: %s; %s", c.Name, f.Detail, f.Remedy)
		}
	}
	return nil
}

// firstCause returns the failure that explains the one at which a wait ended, or else that one with all its details.
func (s Subject) firstCause(ctx context.Context, last Finding) error {
	s.verdict = Check
	all := s.probe(ctx, s.rows(Check))
	find := func(name string) int {
		return slices.IndexFunc(all, func(f Finding) bool { return f.Check == name && f.Level == Fail })
	}
	if i := find(last.Check); i >= 0 {
		last = all[find(cmp.Or(all[i].Cause, last.Check))]
	}
	return Findings{last}.Err()
}
