//go:build e2e

package testnode

import "testing"

func TestNodesReachOnlyEachOtherAndKeepTheirDisks(t *testing.T) {
	a, b := Start(t, Containerd), Start(t, Containerd)
	if links := a.Shell("ls /sys/class/net | grep -e eth -e to-"); links != "eth0" {
		t.Errorf("a lone node has the interfaces %q", links)
	}
	Link(a, b)
	b.LoadWorkload()
	b.Run("ctr", "--namespace=k8s.io", "run", "--detach", "--net-host", WorkloadImage, "web")
	a.Await(WorkloadGreeting, "curl", "--silent", "--max-time", "2", b.IP+":8080")

	a.Shell("echo kept >/root/file; echo lost >/run/file")
	a.Reboot()
	if got := a.Shell("cat /root/file /run/file || true"); got != "kept" {
		t.Errorf("after a power cut the files hold %q", got)
	}
}
