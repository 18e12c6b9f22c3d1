package setup

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/node/state"
)

const (
	// A repair that does not help is tried again after a pause that doubles.
	firstPause, longestPause = 15 * time.Second, 15 * time.Minute
	// freeRepairs is how often a change is repeated with no pause, when something keeps undoing it.
	freeRepairs = 5
	// forgetAfter is how long a repair must hold to be forgotten.
	forgetAfter = 10 * time.Minute
)

// change is one line of a dry run.
type change struct {
	text string
	// optional says that set-up succeeds without it, so that it is no problem if the host refuses it.
	optional bool
}

// repairHistory keeps the reconciler from looping. Each change has a pause of its own, so one that is stuck holds up no other.
type repairHistory map[string]state.Repair

func newHistory(stored map[string]state.Repair, changes []change, now time.Time) repairHistory {
	h := repairHistory{}
	maps.Copy(h, stored)
	maps.DeleteFunc(h, func(text string, r state.Repair) bool {
		// The last is for a clock that was set back.
		return !hasChange(changes, text) && (r.Failures > 0 || now.Sub(r.Last) > forgetAfter) || r.Last.After(now)
	})
	return h
}

func hasChange(changes []change, text string) bool {
	return slices.ContainsFunc(changes, func(c change) bool { return c.text == text })
}

// next returns when a change may be made again.
func (h repairHistory) next(c change) time.Time {
	r := h[c.text]
	doublings := max(r.Failures, r.Times-freeRepairs+1)
	if doublings < 1 {
		return r.Last
	}
	const mostDoublings = 10
	return r.Last.Add(min(firstPause<<min(doublings-1, mostDoublings), longestPause))
}

func (h repairHistory) isRefused(c change) bool { return c.optional && h[c.text].Failures > 0 }

func (h repairHistory) due(changes []change, now time.Time) []change {
	return slices.DeleteFunc(slices.Clone(changes), func(c change) bool { return h.isRefused(c) || h.next(c).After(now) })
}

// record notes a repair of those changes that were due, after which a dry run still shows those that are left.
func (h repairHistory) record(before, due, left []change, failure error, now time.Time) {
	// Damage that came during the repair may need the same change again.
	newDamage := slices.ContainsFunc(left, func(c change) bool { return !hasChange(before, c.text) })
	for _, c := range due {
		r := state.Repair{Last: now, Times: h[c.text].Times + 1}
		if hasChange(left, c.text) && (failure != nil || !newDamage) {
			r.Failures, r.Cause = h[c.text].Failures+1, "set-up made the change, and it did not last"
			if failure != nil {
				r.Cause = failure.Error()
			}
		}
		h[c.text] = r
	}
}

// withheld explains changes that are not due, and returns when the first will be.
func (h repairHistory) withheld(changes []change) (problem string, again time.Time) {
	var texts []string
	cause := ""
	for _, c := range changes {
		if h.isRefused(c) {
			continue
		}
		if texts = append(texts, c.text); again.IsZero() || h.next(c).Before(again) {
			again = h.next(c)
		}
		if cause == "" {
			cause = h[c.text].Cause
		}
	}
	if len(texts) == 0 {
		return "", again
	}
	const most = 3
	if len(texts) > most {
		texts = append(texts[:most], fmt.Sprintf("%d more changes", len(texts)-most))
	}
	what := strings.Join(texts, ", ")
	if cause == "" {
		return "something keeps undoing the reconciler's repair (" + what + "); stop that, and run `hyperkube node configure`", again
	}
	return "the reconciler's repair (" + what + ") does not help: " + cause + "; fix that, and run `hyperkube node configure`", again
}
