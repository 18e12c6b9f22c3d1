//go:build e2e

package e2e

import (
	"strconv"
	"testing"
	"time"

	"hyperpack/e2e/testnode"
)

// BenchmarkBootToService times a node from power-on to a Service's first answer by name: at its first boot,
// which loads the images, makes the cluster and deploys the workload, and after a power cut.
func BenchmarkBootToService(b *testing.B) {
	for _, mode := range []string{"pods", "units"} {
		b.Run(mode, func(b *testing.B) {
			var first, again time.Duration
			for range b.N {
				n := testnode.New(b, testnode.Containerd)
				run(b, hyperkubeIn(dist(b)), "node", "install", bundleIn(dist(b)), "--root", n.Root)
				n.WriteKubeEnv(wholeCluster, "KUBE_MODE: "+mode)
				start := time.Now()
				n.Boot()
				awaitSetup(n)
				deployWeb(n, n)
				byName := fetchFrom("deployment/web-"+n.Name, "web-"+n.Name)
				n.Await(testnode.WorkloadGreeting, byName...)
				first += time.Since(start)

				n.PowerCut()
				start = time.Now()
				n.Boot()
				n.Await(testnode.WorkloadGreeting, byName...)
				again += time.Since(start)
				n.PowerCut()
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(first.Seconds()/float64(b.N), "s/first-boot")
			b.ReportMetric(again.Seconds()/float64(b.N), "s/after-power-cut")
		})
	}
}

// BenchmarkIdleCluster sums the proportional set sizes of all that runs for an idle control plane with every built-in.
func BenchmarkIdleCluster(b *testing.B) {
	n := nodeWithBundle(b, dist(b))
	configureNode(n, wholeCluster)
	n.Await(n.Name, "kubectl", "top", "node")
	time.Sleep(30 * time.Second)
	kibibytes, err := strconv.ParseFloat(n.Shell(`for pid in $(pgrep 'kube|etcd|containerd|pause'); do
		cat /proc/$pid/smaps_rollup; done | awk '/^Pss:/ {sum += $2} END {print sum}'`), 64)
	must(b, err)
	b.Log(n.Shell(`for pid in $(pgrep 'kube|etcd|containerd$'); do
		awk '/^Pss_(Anon|File):/ {printf "%s %d ", $1, $2 / 1024}' /proc/$pid/smaps_rollup; ps -o args= $pid | cut -c-40; done`))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(kibibytes/1024, "MiB")
}

// BenchmarkIdleProcessor runs an idle control plane of this release beside one of the released commit, both on the bundled
// runtime. It takes the processor time of each whole machine over the same ten minutes, which holds every slow timer.
func BenchmarkIdleProcessor(b *testing.B) {
	const settle, span = 2 * time.Minute, 10 * time.Minute
	var nodes []*testnode.Node
	for _, release := range []string{runtimeDist(b), releasedRuntimeDist(b)} {
		n := testnode.New(b, testnode.Bare)
		n.FitBundledRuntime()
		n.Boot()
		copyInstaller(n, release, "bundle.tar.zst")
		n.Run("/root/hyperkube", "node", "install", "/root/bundle.tar.zst")
		configureNode(n, wholeCluster)
		n.Await(n.Name, "kubectl", "top", "node")
		nodes = append(nodes, n)
	}
	time.Sleep(settle)
	ours, theirs := nodes[0].ProcessorTime(), nodes[1].ProcessorTime()
	time.Sleep(span)
	ours, theirs = nodes[0].ProcessorTime()-ours, nodes[1].ProcessorTime()-theirs
	for _, n := range nodes {
		b.Log(n.Shell("ps -eo cputimes,args --sort=-cputimes | cut -c-70 | head -n 16 | paste -sd'|'"))
		n.Run("hyperkube", "node", "status")
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*ours.Seconds()/span.Seconds(), "%core")
	b.ReportMetric(100*theirs.Seconds()/span.Seconds(), "%core/released")
	b.ReportMetric(ours.Seconds()/theirs.Seconds(), "ratio")
}
