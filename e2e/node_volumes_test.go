//go:build e2e

package e2e

import (
	"testing"

	"hyperpack/e2e/testnode"
)

// readKept is the command that prints the file in the volume of keeperManifest.
var readKept = []string{"kubectl", "exec", "keeper", "--", "busybox", "cat", "/kept/file"}

// keptFolder returns where that volume is on its node.
func keptFolder(master *testnode.Node) string {
	volume := master.Kubectl("get", "persistentvolumeclaim", "kept", "--output=jsonpath={.spec.volumeName}")
	return master.Kubectl("get", "persistentvolume", volume, "--output=jsonpath={.spec.local.path}{.spec.hostPath.path}")
}

// wantWaitForVolume requires that the kubelet has tried to start the pod, made no folder for it, and that check names it.
func wantWaitForVolume(t *testing.T, master, holder *testnode.Node, folder string) {
	t.Helper()
	master.Await(folder, "kubectl", "get", "events", "--field-selector=involvedObject.name=keeper,reason=FailedMount")
	holder.Run("test", "!", "-e", folder)
	if running := holder.Run("hyperkube", "crictl", "ps", "--quiet", "--name=^keeper$"); running != "" {
		t.Error("the pod runs without its volume")
	}
	wantRefusal(t, holder, "default/kept", "hyperkube", "node", "check")
}
