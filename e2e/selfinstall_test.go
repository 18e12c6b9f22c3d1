//go:build e2e

package e2e

import (
	"testing"

	"hyperpack/e2e/testnode"
)

// installFromOneFile makes a node of a machine with the self-installing file alone, where no temporary
// folder lets a program run.
func installFromOneFile(t *testing.T, n *testnode.Node, lines ...string) {
	const file = "/root/hyperkube.run"
	n.Copy(installerIn(repack(t, "", "--only", "installer")), file)
	n.Shell("for dir in /tmp /var/tmp; do mount --bind $dir $dir; mount -o remount,bind,noexec $dir; done")
	n.WriteFile("/root/kube-env", "KUBERNETES_MASTER: perhaps\n", 0o600)
	wantRefusal(t, n, "KUBERNETES_MASTER", file, "--env", "/root/kube-env")
	n.Shell("test ! -e /usr/bin/hyperkube")
	n.WriteFile("/root/kube-env", testnode.KubeEnv(lines...), 0o600)
	wantText(t, "the result", n.Shell("cat /root/kube-env | "+file+" --env /dev/stdin"), "is installed", "is Ready")
}
