package idleheap

import (
	"runtime/debug"
	"time"
)

const (
	tightPercent = 25
	// The start ends after this many seconds, or at a heap so large that collections would hold it up.
	startSeconds = 45
	smallBytes   = 128 << 20
)

// StartTight collects more often while a server starts. It then builds what it keeps for good amid much garbage,
// and Go never moves an object: only a hole that is freed in time gets filled, and a page with one object stays.
func StartTight() {
	if !tuned() {
		go endStart(time.Tick(time.Second), debug.SetGCPercent(tightPercent))
	}
}

func endStart(seconds <-chan time.Time, usualPercent int) {
	for range startSeconds {
		if <-seconds; look().live > smallBytes {
			break
		}
	}
	debug.SetGCPercent(usualPercent)
}
