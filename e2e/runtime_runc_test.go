//go:build e2e

package e2e

import (
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/bundled"
)

const bundledRunc = bundled.InstallDir + "/" + bundled.BinDir + "/" + bundled.Runc

// checkOwnLibraries requires that runc and the tools load nothing of the host's, even what it preloads.
func checkOwnLibraries(t *testing.T, n *testnode.Node) {
	n.Shell("ls /usr/lib/*/libz.so.1 >/etc/ld.so.preload")
	defer n.Run("rm", "/etc/ld.so.preload")
	wantText(t, "the libraries of a program of the host's", n.Shell("LD_DEBUG=libs /bin/true 2>&1"), "libz.so.1")
	for _, command := range []string{bundledRunc + " --version", bundled.InstallDir + "/tools/iptables -t nat -L"} {
		// A tool's script begins in the host's shell.
		_, loaded, _ := strings.Cut(n.Shell("LD_DEBUG=libs "+command+" 2>&1 | grep 'calling init:'"), bundled.InstallDir)
		wantText(t, "the libraries of "+command, loaded, "libc.so.6")
		for _, line := range strings.Split(loaded, "\n")[1:] {
			if !strings.Contains(line, "init: "+bundled.InstallDir) {
				t.Errorf("%s: %s", command, line)
			}
		}
	}
}

// checkPodLimits requires that the node's web server has all the open files that the node can give, up to 1,048,576.
func checkPodLimits(t *testing.T, n *testnode.Node) {
	want := n.Shell(`awk '/^Max open files/ { print ($5 < 1048576 ? $5 : 1048576) }' /proc/1/limits`)
	if got := n.Kubectl("exec", "deployment/web-"+n.Name, "--", "busybox", "sh", "-c", "ulimit -n"); got != want || got == "1024" {
		t.Errorf("a pod may open %s files, want %s", got, want)
	}
}

func TestLongBundledRuncIsReplaced(t *testing.T) {
	t.Parallel()
	first, second := releasedRuntimeDist(t), repackRuntime(t, "revision: 2\nruntime: true\n", "--only=bundle")
	n := testnode.Start(t, testnode.Bare)
	runInstaller(n, first, wholeCluster)
	ask := serveByName(t, n, n)
	n.Copy(bundleIn(second), "/root/second.tar.zst")
	move := func(t *testing.T, runc string, change func(n *testnode.Node)) {
		n := n.For(t)
		wantUndisturbed(t, n, func() { change(n) })
		wantText(t, "runc", n.Run(bundledRunc, "--version"), "version "+runc)
		// This runc enters, and then ends, a container that the other has made.
		n.Await(testnode.WorkloadGreeting, ask...)
		n.Kubectl("delete", "pod", "--selector=app=web-"+n.Name, "--grace-period=1")
		n.Await(testnode.WorkloadGreeting, ask...)
	}
	versionIn := func(release string) string {
		version, _, _ := strings.Cut(readRelease(t, release).Platforms[0].Runtime.Runc, "+")
		return version
	}
	step(t, "the released install takes the new runc under running pods", func(t *testing.T) {
		move(t, versionIn(second), func(n *testnode.Node) {
			n.Run("hyperkube", "node", "install", "/root/second.tar.zst")
			awaitVerification(n)
		})
		checkPodLimits(t, n.For(t))
	})
	step(t, "a rollback returns to the old one", func(t *testing.T) {
		move(t, versionIn(first), func(n *testnode.Node) { n.Run("hyperkube", "node", "rollback") })
	})
}
