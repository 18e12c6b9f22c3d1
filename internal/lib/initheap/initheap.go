// Package initheap holds the collector back while packages are initialised. They keep much of what they
// allocate, and the collections on the way would take a seventh of a component's start.
package initheap

import "runtime/debug"

// lazyPercent puts the first collection at 16 MiB.
const lazyPercent = 400

var usualPercent = debug.SetGCPercent(lazyPercent)

// End gives the collector its usual pace, unless some package has set one of its own.
func End() {
	if now := debug.SetGCPercent(usualPercent); now != lazyPercent {
		debug.SetGCPercent(now)
	}
}
