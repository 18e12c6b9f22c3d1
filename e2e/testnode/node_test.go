//go:build e2e

package testnode

import (
	"os"
	"testing"
)

// TestSystemsAreMade lets .ci/run make the systems, which is mostly downloading, while Kubernetes compiles.
func TestSystemsAreMade(t *testing.T) {
	for program, system := range map[string]System{"containerd": Containerd, "docker": Docker, "systemctl": BareDebian12} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			_, err := os.Stat(system.Root(t) + "/usr/bin/" + program)
			check(t, err)
		})
	}
}

func TestNodesReachOnlyThoseLinkedAndKeepTheirDisks(t *testing.T) {
	a, b, c := Start(t, Containerd), Start(t, Containerd), New(t, Containerd)
	b.LoadWorkload()
	b.Run("ctr", "--namespace=k8s.io", "run", "--detach", "--net-host", WorkloadImage, "web")
	request := []string{"curl", "--silent", "--max-time", "1", b.IP + ":8080"}
	b.Await(WorkloadGreeting, request...)
	wantCutOff := func(n *Node, when string) {
		t.Helper()
		if answer, err := n.Try(request...); err == nil {
			t.Errorf("%s, %s got the answer %q", when, n.Name, answer)
		}
	}
	wantCutOff(a, "before it was linked")

	Link(a, c)
	Link(b, a)
	c.Boot()
	a.Await(WorkloadGreeting, request...)
	c.Await(WorkloadGreeting, request...)

	a.Unplug()
	wantCutOff(a, "unplugged")
	c.Await(WorkloadGreeting, request...)
	a.Plug()
	a.Await(WorkloadGreeting, request...)

	a.Shell("echo kept >/root/file; echo too >/usr/file; echo lost >/run/file")
	a.Reboot()
	if got := a.Shell("cat /root/file /usr/file /run/file || true"); got != "kept\ntoo" {
		t.Errorf("after a power cut the files hold %q", got)
	}
	a.Await(WorkloadGreeting, request...)
	c.Run("test", "!", "-e", "/usr/file")
}
