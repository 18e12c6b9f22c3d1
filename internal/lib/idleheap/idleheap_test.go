package idleheap

import (
	"runtime"
	"runtime/debug"
	"testing"
	"time"
)

const mebibyte = 1 << 20

func TestOnlyAQuietProcessWithMuchToGiveIsTrimmed(t *testing.T) {
	for name, each := range map[string]struct {
		now  heap
		want bool
	}{
		"quiet, with garbage": {heap{allocated: mebibyte, held: 200 * mebibyte, live: 100 * mebibyte}, true},
		"busy":                {heap{allocated: 50 * mebibyte, held: 200 * mebibyte, live: 100 * mebibyte}, false},
		"large and tight":     {heap{allocated: mebibyte, held: 1100 * mebibyte, live: 1000 * mebibyte}, false},
		"tiny":                {heap{allocated: mebibyte, held: 2 * mebibyte, live: mebibyte}, false},
	} {
		if got := worthTrimming(heap{}, each.now); got != each.want {
			t.Errorf("%s: trimmed is %t", name, got)
		}
	}
}

func TestGarbageGoesBackOnceTheProcessIsQuiet(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	garbage := make([]byte, 64*mebibyte)
	runtime.KeepAlive(garbage)
	after := func(periods int) uint64 {
		ticks := make(chan time.Time, periods)
		for range periods {
			ticks <- time.Time{}
		}
		close(ticks)
		keep(ticks)
		return look().held
	}
	if held := after(1); held < 64*mebibyte {
		t.Errorf("a busy period left only %d bytes", held)
	}
	if held := after(2); held > 16*mebibyte {
		t.Errorf("a quiet period left %d bytes", held)
	}
}
