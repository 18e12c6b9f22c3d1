package idletimers

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestAProcessRestsAfterQuietSecondsAndWakesAfterOneBusyOne(t *testing.T) {
	quiet := func(seconds int) string { return strings.Repeat(".", seconds) }
	for load, want := range map[string][]string{
		quiet(9) + "B" + quiet(9):    nil,
		quiet(30):                    {"true at 10"},
		quiet(12) + "BB" + quiet(11): {"true at 10", "false at 13", "true at 24"},
	} {
		seconds := make(chan time.Time, len(load))
		for range load {
			seconds <- time.Time{}
		}
		close(seconds)
		var got []string
		second := -1
		keep(seconds, func() uint64 {
			second++
			return uint64(second<<10 + strings.Count(load[:second], "B")*busyBytes)
		}, func(resting bool) { got = append(got, fmt.Sprint(resting, " at ", second)) })
		if !slices.Equal(got, want) {
			t.Errorf("%s: resting became %q, want %q", load, got, want)
		}
	}
}

func TestEveryThreadGetsTheSlack(t *testing.T) {
	if _, _, err := syscall.AllThreadsSyscall(syscall.SYS_GETPID, 0, 0, 0); err == syscall.ENOTSUP {
		t.Skip("hyperkube is built without cgo, and this test with it")
	}
	ask, answer := make(chan bool), make(chan time.Duration)
	defer close(ask)
	go func() {
		runtime.LockOSThread()
		for range ask {
			answer <- slack()
		}
	}()
	ask <- true
	for _, want := range []time.Duration{restSlack, <-answer} {
		setSlack(want)
		ask <- true
		if other := <-answer; other != want || slack() != want {
			t.Errorf("the threads have %s and %s, want %s", other, slack(), want)
		}
	}
}
