// Package condition judges a node. Every verdict on it reads the one table of conditions, in table.go.
package condition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Verdict is one reader of the table, or a set of them.
type Verdict uint8

// The verdicts.
const (
	// Preflight is judged before set-up changes anything.
	Preflight Verdict = 1 << iota
	// Started and Ready are set-up's two waits: for a node that can run a pod, and for one on which a pod would work.
	Started
	Ready
	// Status is `node status`. It lists the conditions that are in StatusOnFailure only when they fail.
	Status
	StatusOnFailure
	// Check is `node check`.
	Check
	// Gate is judged before and after an upgrade.
	Gate
)

// Condition is one thing that must hold on a working node.
type Condition struct {
	Name string
	In   Verdict
	// Applies is nil for a condition that is judged on any machine. Otherwise only a node that is set up is asked.
	Applies func(desired.Profile) bool
	// Needs names earlier conditions. While one of them fails, a failure of this one is taken for its symptom.
	Needs []string
	// Probe does the thing, and leaves the node as it was. All probes run at the same time.
	Probe func(context.Context, *Subject) Finding
	// Repair is tried by the monitor when Probe fails. It is nil where set-up, or only a person, can fix the fault.
	Repair func(context.Context, *Subject) error
	// Lenient is for a fault that set-up does not cause. Ready waits for it only briefly, and at boot or
	// during an install only warns of it.
	Lenient bool
}

const (
	// apiLimit is above a webhook's default timeout, so that the API server's own error names the webhook.
	apiLimit      = 15 * time.Second
	probeLimit    = 20 * time.Second
	thoroughLimit = 3 * time.Minute
)

// Judge returns the findings of the conditions that a verdict reads.
func Judge(ctx context.Context, m *machine.Machine, verdict Verdict) (Findings, error) {
	s, err := Observe(ctx, m)
	if err != nil {
		return nil, err
	}
	return s.Judge(ctx, verdict), nil
}

// Judge returns the findings of the conditions that a verdict reads. Only Status keeps the symptoms, with their Cause set.
func (s Subject) Judge(ctx context.Context, verdict Verdict) (findings Findings) {
	s.verdict = verdict
	if verdict == Status {
		verdict |= StatusOnFailure
	}
	rows := s.rows(verdict)
	for i, f := range s.probe(ctx, rows) {
		// Running set-up again fixes nothing when it has just failed.
		if rest, only := strings.CutPrefix(f.Remedy, configure); only && s.outcome.Phase == state.Failed {
			f.Remedy = "fix what made set-up fail, above; this is a task of set-up" + rest
		}
		quiet := rows[i].In&s.verdict == 0 && (f.Level != Fail || f.Cause != "")
		if f.Level != "" && !quiet && (f.Cause == "" || s.verdict == Status) {
			findings = append(findings, f)
		}
	}
	return findings
}

func (s *Subject) rows(verdict Verdict) []Condition {
	return slices.DeleteFunc(slices.Clone(table), func(c Condition) bool {
		return c.In&verdict == 0 || c.Applies != nil && (s.Node == nil || !c.Applies(s.Profile))
	})
}

// probe returns a finding for each row.
func (s *Subject) probe(ctx context.Context, rows []Condition) Findings {
	limit := probeLimit
	if s.Thorough {
		limit = thoroughLimit
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	s.refresh(ctx)
	findings := machine.SideBySide(rows, func(c Condition) Finding { return c.Probe(ctx, s) })

	// causes has the first failure at or behind each condition. It passes through conditions that
	// are not judged, so a row need not repeat the needs of its needs.
	causes := map[string]string{}
	for _, c := range table {
		for _, need := range c.Needs {
			causes[c.Name] = cmp.Or(causes[c.Name], causes[need])
		}
		if i := slices.IndexFunc(rows, func(row Condition) bool { return row.Name == c.Name }); i >= 0 {
			if findings[i].Check = c.Name; findings[i].Level == Fail {
				findings[i].Cause, causes[c.Name] = causes[c.Name], cmp.Or(causes[c.Name], c.Name)
			} else if findings[i].Level != "" {
				// What holds is no one's symptom, whatever fails behind it.
				delete(causes, c.Name)
			}
		}
	}
	return findings
}

// Repair tries the repair of each condition that has one, and that fails for a reason of its own.
func Repair(ctx context.Context, m *machine.Machine) (done []string, err error) {
	s, err := Observe(ctx, m)
	if err != nil {
		return nil, err
	}
	rows := slices.DeleteFunc(s.rows(Check), func(c Condition) bool { return c.Repair == nil })
	for i, f := range s.probe(ctx, rows) {
		if f.Level == Fail && f.Cause == "" {
			done = append(done, fmt.Sprintf("repair %s: %s", f.Check, f.Detail))
			err = errors.Join(err, rows[i].Repair(ctx, &s))
		}
	}
	return done, err
}
