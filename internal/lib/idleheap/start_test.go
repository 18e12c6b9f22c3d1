package idleheap

import (
	"runtime"
	"runtime/debug"
	"testing"
	"time"
)

func TestATightStartEnds(t *testing.T) {
	for name, each := range map[string]struct{ live, want int }{
		"in time":         {mebibyte, startSeconds},
		"at a large heap": {smallBytes + mebibyte, 1},
	} {
		kept := make([]byte, each.live)
		runtime.GC()
		seconds := make(chan time.Time, 2*startSeconds)
		for range cap(seconds) {
			seconds <- time.Time{}
		}
		usual := debug.SetGCPercent(tightPercent)
		endStart(seconds, usual)
		runtime.KeepAlive(kept)
		if percent, took := debug.SetGCPercent(usual), cap(seconds)-len(seconds); percent != usual || took != each.want {
			t.Errorf("%s: the collector is at %d%% after %d s", name, percent, took)
		}
	}
}

func TestTheOperatorsCollectorIsLeftAlone(t *testing.T) {
	for _, variable := range []string{"GOGC", "GOMEMLIMIT"} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, "200")
			defer debug.SetGCPercent(debug.SetGCPercent(200))
			StartTight()
			Keep()
			if percent := debug.SetGCPercent(200); percent != 200 {
				t.Errorf("the collector is at %d%%", percent)
			}
		})
	}
}
