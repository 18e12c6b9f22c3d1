//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"hyperpack/e2e/testnode"
)

// programUsage is what some processes have used. ticks and written include their children that have ended.
type programUsage struct{ ticks, written, kibibytes float64 }

// usageByProgram leaves out the shell that reads it.
func usageByProgram(tb testing.TB, n *testnode.Node) map[string]programUsage {
	all := map[string]programUsage{}
	for line := range strings.Lines(n.Shell(`cd /proc; for pid in [0-9]*; do
		[ $pid = $$ ] || awk 'FILENAME ~ /comm/ {name = $1} FILENAME ~ /stat$/ {sub(/.*\) /, ""); ticks = $12 + $13 + $14 + $15}
			/^write_bytes:/ {written = $2} /^Pss:/ {pss = $2} END {print name, ticks, written, pss + 0}' \
			$pid/comm $pid/stat $pid/io $pid/smaps_rollup 2>/dev/null || true; done`)) {
		var name string
		var u programUsage
		_, err := fmt.Sscan(line, &name, &u.ticks, &u.written, &u.kibibytes)
		must(tb, err)
		all[name] = programUsage{all[name].ticks + u.ticks, all[name].written + u.written, all[name].kibibytes + u.kibibytes}
	}
	return all
}

// BenchmarkIdleNode runs an idle control plane of this release beside one of the released commit, both with every
// built-in and on the bundled runtime. It measures each whole machine over the same ten minutes, which hold every slow timer.
func BenchmarkIdleNode(b *testing.B) {
	// Five minutes after the pods have started, containerd logs each of their events.
	const settle, span = 6 * time.Minute, 10 * time.Minute
	const megabytesADay, percent = float64(24*time.Hour/span) / 1e6, 100 / float64(span)
	var nodes [2]*testnode.Node
	for i, release := range []string{runtimeDist(b), releasedRuntimeDist(b)} {
		n := testnode.Start(b, testnode.Bare)
		runInstaller(n, release, wholeCluster)
		n.Await(n.Name, "kubectl", "top", "node")
		nodes[i] = n
	}
	time.Sleep(settle)
	before := [2]map[string]programUsage{usageByProgram(b, nodes[0]), usageByProgram(b, nodes[1])}
	started := [2]time.Duration{nodes[0].ProcessorTime(), nodes[1].ProcessorTime()}
	time.Sleep(span)
	used := [2]time.Duration{nodes[0].ProcessorTime() - started[0], nodes[1].ProcessorTime() - started[1]}
	var total [2]programUsage
	for i, n := range nodes {
		after := usageByProgram(b, n)
		fmt.Printf("%-18s %6s %8s %6s\n", []string{"this release", "the released"}[i], "%core", "MB/day", "MiB")
		for _, name := range slices.Sorted(maps.Keys(after)) {
			ticks, written := after[name].ticks-before[i][name].ticks, after[name].written-before[i][name].written
			total[i].written, total[i].kibibytes = total[i].written+written, total[i].kibibytes+after[name].kibibytes
			// A tick is a hundredth of a second.
			fmt.Printf("  %-16s %6.1f %8.0f %6.0f\n", name, ticks/span.Seconds(), written*megabytesADay, after[name].kibibytes/1024)
		}
		n.Run("hyperkube", "node", "status")
	}
	besideReleased(b, "%core", float64(used[0])*percent, float64(used[1])*percent)
	besideReleased(b, "MB-a-day", total[0].written*megabytesADay, total[1].written*megabytesADay)
	besideReleased(b, "MiB", total[0].kibibytes/1024, total[1].kibibytes/1024)
}
