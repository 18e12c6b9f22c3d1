package condition

import (
	"cmp"
	"context"
	"errors"
	"time"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/state"
)

// probeMonitor only warns: the other conditions say whether the node works.
func probeMonitor(ctx context.Context, s *Subject) Finding {
	const log = "see `journalctl -u " + installtree.MonitorUnit + "`"
	switch unit, err := s.Units.Show(ctx, installtree.MonitorUnit); {
	case err != nil || unit.Masked || s.outcome.Phase == state.Running:
		return Finding{}
	case !unit.Running():
		return warning("it does not run, so nothing is repaired", "run `systemctl start "+installtree.MonitorUnit+"`")
	}
	loops, err := state.MonitorFile.Read(s.Machine)
	if err != nil {
		return warning(err.Error(), log)
	}
	f := passed("%d loops run", len(loops))
	for _, loop := range loops {
		part := Part{Name: loop.Name, Form: "monitor loop", Restarts: loop.Restarts}
		if loop.Problem != "" {
			part.Warning, part.Remedy = loop.Problem, log
			f.Level, f.Detail, f.Remedy = Warn, "its loop "+loop.Name+" has failed: "+loop.Problem, log
		}
		f.Parts = append(f.Parts, part)
	}
	return f
}

// probeRepairs names what the reconciler cannot put right.
func probeRepairs(_ context.Context, s *Subject) Finding {
	last, _ := state.ReconcilerFile.Read(s.Machine)
	if last.Problem == "" {
		return Finding{}
	}
	cause, remedy := causeAndRemedy(errors.New(last.Problem))
	return warning(cause+" (since "+last.ProblemSince.Format(time.DateTime)+")", cmp.Or(remedy, configure))
}
