package condition

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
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

// Failures returns the findings that fail.
func (all Findings) Failures() Findings {
	return slices.DeleteFunc(slices.Clone(all), func(f Finding) bool { return f.Level != Fail })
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
