//go:build e2e

package e2e

import (
	"strconv"
	"strings"
	"testing"
)

// apiReader prints the time of each read that the API server answers from etcd, ten times a second.
const apiReader = `cd /etc/kubernetes/pki
while sleep 0.1; do
	curl --silent --fail --max-time 1 --output /dev/null --insecure --cert apiserver-kubelet-client.crt \
		--key apiserver-kubelet-client.key "https://127.0.0.1:6443/api/v1/nodes/$(hostname)" && date +%s.%N
done >/root/answers`

// BenchmarkUpgradeOutage finds the longest time without an answer from the API while a single node upgrades.
func BenchmarkUpgradeOutage(b *testing.B) {
	next := repack(b, "revision: 2\n", "--only", "bundle")
	for _, mode := range []string{"pods", "units"} {
		b.Run(mode, func(b *testing.B) {
			n := nodeWithBundle(b, dist(b))
			n.Copy(bundleIn(next), "/root/next.tar.zst")
			configureNode(n, wholeCluster, "KUBE_MODE: "+mode)
			n.WriteFile("/root/reader.sh", apiReader, 0o644)
			n.Run("systemd-run", "--unit=reader", "sh", "/root/reader.sh")
			n.Await(".", "cat", "/root/answers")
			n.Run("systemd-cat", "--identifier=install", "hyperkube", "node", "install", "/root/next.tar.zst")
			n.Run("systemctl", "stop", "reader")

			var last, outage float64
			for _, line := range strings.Fields(n.Run("cat", "/root/answers")) {
				answered, err := strconv.ParseFloat(line, 64)
				must(b, err)
				if last != 0 {
					outage = max(outage, answered-last)
				}
				last = answered
			}
			if outage < 1 {
				b.Fatalf("the reader saw no restart: its longest pause was %.1f s", outage)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(outage, "s/outage")
		})
	}
}
