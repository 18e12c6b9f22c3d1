package condition

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/network/balancer"
)

// Level is how bad a finding is.
type Level string

// The levels. Only Fail makes a verdict fail.
const (
	OK   Level = "ok"
	Warn Level = "warn"
	Fail Level = "fail"
)

// Finding is the result of one condition's probe. The zero value says that there is nothing to judge.
type Finding struct {
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
	// Fatal says that set-up cannot succeed, and that waiting will not help.
	Fatal bool `json:"-"`
	// Cause names the failed condition that explains this failure. `check` leaves such a symptom out.
	Cause string `json:"-"`
	// Parts are the lines that `status` prints in place of this finding, and Members its table of etcd.
	Parts   []Part           `json:"-"`
	Members *members.Summary `json:"-"`
}

// Part is one line of `status`: the runtime, a server, the Node, a built-in, a file, a loop or a whole condition.
type Part struct {
	Name    string `json:"name"`
	Form    string `json:"form"`
	Problem string `json:"problem,omitempty"`
	// Pending says what is unfinished in a part that has no problem.
	Pending string `json:"pending,omitempty"`
	Warning string `json:"warning,omitempty"`
	// Detail says more about a healthy part.
	Detail string `json:"detail,omitempty"`
	Remedy string `json:"remedy,omitempty"`
	// Log is a command that shows more of the problem.
	Log      string `json:"log,omitempty"`
	Restarts int    `json:"restarts,omitempty"`
	// APIServers are those that a worker's balancer knows.
	APIServers balancer.Servers `json:"apiServers,omitempty"`
}

// configure is the remedy for all that set-up fixes.
const configure = "run `hyperkube node configure`"

func passed(format string, a ...any) Finding {
	return Finding{Level: OK, Detail: fmt.Sprintf(format, a...)}
}

func warning(detail, remedy string) Finding {
	return Finding{Level: Warn, Detail: detail, Remedy: remedy}
}

func failure(detail, remedy string) Finding {
	return Finding{Level: Fail, Detail: detail, Remedy: remedy}
}

// failureOf is for our own errors, which have their remedy after a semicolon. One that has none gets the usual one.
func failureOf(err error, usual string) Finding {
	cause, remedy := causeAndRemedy(err)
	return failure(cause, cmp.Or(remedy, usual))
}

func causeAndRemedy(err error) (cause, remedy string) {
	cause, remedy, _ = strings.Cut(err.Error(), "; ")
	return cause, remedy
}

func (f Finding) fatalIf(certain bool) Finding {
	f.Fatal = certain
	return f
}

// ofParts returns the failure of the first part that has a problem, or else the given finding.
func ofParts(parts []Part, otherwise Finding) Finding {
	f := otherwise
	if i := slices.IndexFunc(parts, func(p Part) bool { return p.Problem != "" }); i >= 0 {
		f = failure(parts[i].Name+": "+parts[i].Problem, parts[i].Remedy)
	}
	f.Parts = parts
	return f
}

// Findings are in the order of the table, so the first failure is the first cause.
type Findings []Finding

// ParseFindings reads what `hyperkube node check --json` of any release prints, and ignores what follows it.
func ParseFindings(output string) (findings Findings, err error) {
	if err := json.NewDecoder(strings.NewReader(output)).Decode(&findings); err != nil {
		return nil, fmt.Errorf("`hyperkube node check --json` printed %.200q: %w", output, err)
	}
	return findings, nil
}

// Failures returns the findings that fail, without those that are symptoms of another.
func (all Findings) Failures() Findings {
	return slices.DeleteFunc(slices.Clone(all), func(f Finding) bool { return f.Level != Fail || f.Cause != "" })
}

// ForGate leaves out of `check`'s findings those that a gate does not read. It keeps those that only a later release knows.
func (all Findings) ForGate() Findings {
	return slices.DeleteFunc(slices.Clone(all), func(f Finding) bool {
		return slices.ContainsFunc(table, func(c Condition) bool { return c.Name == f.Check && c.In&Gate == 0 })
	})
}

// Since divides the failures into those of conditions that held before, and the rest. A condition that was not judged
// before counts among the rest: an older release may not know it, or another failure may have hidden it.
func (all Findings) Since(before Findings) (fresh, old Findings) {
	for _, f := range all.Failures() {
		if slices.ContainsFunc(before, func(b Finding) bool { return b.Check == f.Check && b.Level != Fail }) {
			fresh = append(fresh, f)
		} else {
			old = append(old, f)
		}
	}
	return fresh, old
}

// Err returns the failures with their remedies, or nil if there is none.
func (all Findings) Err() error {
	var failures []error
	for _, f := range all.Failures() {
		failures = append(failures, fmt.Errorf("%s: %s\n  Remedy: %s", f.Check, f.Detail, f.Remedy))
	}
	return errors.Join(failures...)
}

// firstOf returns the first finding that is not the zero value.
func firstOf(findings ...Finding) Finding {
	return findings[max(slices.IndexFunc(findings, func(f Finding) bool { return f.Level != "" }), 0)]
}
