// Package idleheap gives a quiet process's garbage back to the system. Go's collector lets the heap grow to
// twice what is in use, however slowly it gets there. That saves work under load, and only costs memory at rest.
package idleheap

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	period = 10 * time.Second
	// A process that allocates more than this in a period is busy, and is left to the collector.
	quietBytes = 20 << 20
	// A collection takes time in proportion to the live heap, so it must win this fraction of it, and some least.
	liveFraction = 5
	leastBytes   = 2 << 20
)

// heap is in bytes.
type heap struct {
	// allocated only ever rises. held is what the system has given, and live what the last collection kept of it.
	allocated, held, live uint64
}

func look() heap {
	samples := []metrics.Sample{
		{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/free:bytes"},
	}
	metrics.Read(samples)
	value := func(i int) uint64 { return samples[i].Value.Uint64() }
	return heap{allocated: value(0), live: value(1), held: value(2) + value(3)}
}

func worthTrimming(before, now heap) bool {
	return now.allocated-before.allocated < quietBytes && now.held > now.live+max(now.live/liveFraction, leastBytes)
}

// tuned reports whether the operator has set the collector, which is then left alone.
func tuned() bool { return os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" }

// Keep trims the heap from now on, whenever that is worth it.
func Keep() {
	if !tuned() {
		go keep(time.Tick(period))
	}
}

func keep(ticks <-chan time.Time) {
	var before heap
	for range ticks {
		now := look()
		if worthTrimming(before, now) {
			debug.FreeOSMemory()
		}
		before = now
	}
}
