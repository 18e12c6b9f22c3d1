package state

import "time"

// ClockFile exists on a node whose certificates have been out of date, or whose CA was renewed.
var ClockFile = Record[Clock]{Path: Dir + "/clock.json", Format: 1, Derived: true}

// Clock is what set-up remembers of that.
type Clock struct {
	// JumpedFrom is when certificates began that had ended at JumpedTo. A clock that returns to a time between the
	// two was wrong then, and is not wrong now.
	JumpedFrom time.Time `json:"jumpedFrom,omitzero"`
	JumpedTo   time.Time `json:"jumpedTo,omitzero"`
	// OldCAFrom and OldCAUntil are the dates of a CA certificate that was replaced, and that running pods may have read.
	OldCAFrom  time.Time `json:"oldCAFrom,omitzero"`
	OldCAUntil time.Time `json:"oldCAUntil,omitzero"`
	// Publish says that cluster-info may still hold that one.
	Publish bool `json:"publish,omitempty"`
}
