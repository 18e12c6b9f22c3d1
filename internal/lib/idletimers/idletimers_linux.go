// Package idletimers lets the kernel merge a quiet process's timers. A server's hundreds of timers each wake it
// alone, and waking costs more than their work.
package idletimers

import (
	"runtime/metrics"
	"syscall"
	"time"
)

const (
	// restSlack is how late a timer may be while the process rests. Input still wakes it at once.
	restSlack = 25 * time.Millisecond
	// A process that allocates this much in a second is busy. Go's scheduler then needs its own short sleeps on time.
	busyBytes = 2 << 20
	// It rests after this many quiet seconds in a row.
	quietSeconds = 10
)

// Keep raises the process's timer slack from now on, whenever it is quiet. Each change stops the world until every
// thread has taken a signal, so this is not for a process whose threads can hang on a disk or a mount.
func Keep() {
	usual := slack()
	go keep(time.Tick(time.Second), allocated, func(resting bool) {
		if resting {
			setSlack(max(usual, restSlack))
		} else {
			setSlack(usual)
		}
	})
}

func keep(seconds <-chan time.Time, allocated func() uint64, set func(resting bool)) {
	before, quiet := allocated(), 0
	for range seconds {
		now, rested := allocated(), quiet >= quietSeconds
		if quiet++; now-before >= busyBytes {
			quiet = 0
		}
		if resting := quiet >= quietSeconds; resting != rested {
			set(resting)
		}
		before = now
	}
}

func allocated() uint64 {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64()
}

func slack() time.Duration {
	nanoseconds, _, _ := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_GET_TIMERSLACK, 0, 0)
	return time.Duration(nanoseconds)
}

// setSlack sets it for each thread. A new one inherits it. If the call is refused, the process only saves nothing.
func setSlack(d time.Duration) {
	_, _, _ = syscall.AllThreadsSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, uintptr(d), 0)
}
