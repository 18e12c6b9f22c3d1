//go:build e2e

package e2e

import (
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

// BenchmarkInstallerToService times a bare node from the self-installing file to a Service's first answer by name, and
// again after a power cut. This release and the released commit take turns.
func BenchmarkInstallerToService(b *testing.B) {
	const rounds = 3
	var first, again [2]time.Duration
	releases := []string{runtimeDist(b), releasedRuntimeDist(b)}
	for range rounds {
		for i, release := range releases {
			n := testnode.Start(b, testnode.Bare)
			start := time.Now()
			runInstaller(n, release, wholeCluster)
			byName := serveByName(b, n, n)
			first[i] += time.Since(start)

			n.PowerCut()
			start = time.Now()
			n.Boot()
			n.Await(testnode.WorkloadGreeting, byName...)
			again[i] += time.Since(start)
			n.PowerCut()
		}
	}
	besideReleased(b, "s-first", first[0].Seconds()/rounds, first[1].Seconds()/rounds)
	besideReleased(b, "s-after-power-cut", again[0].Seconds()/rounds, again[1].Seconds()/rounds)
}

func besideReleased(b *testing.B, unit string, ours, theirs float64) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours, unit)
	b.ReportMetric(theirs, unit+"/released")
	b.ReportMetric(ours/theirs, unit+"/ratio")
}
