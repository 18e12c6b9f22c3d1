//go:build e2e

package e2e

import (
	"runtime"
	"testing"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/installtree"
)

// The system extension is the form whose units appear last in a boot.
func TestLongKubeEnvAsACredential(t *testing.T) {
	t.Parallel()
	const (
		plain     = "/etc/credstore/" + installtree.KubeEnvCredential
		encrypted = "/etc/credstore.encrypted/" + installtree.KubeEnvCredential
	)
	n := testnode.Start(t, testnode.Containerd)
	n.Copy(formIn(t, repack(t, "", "--only", "sysext"), runtime.GOARCH+"/hyperkube.raw"), "/var/lib/extensions/hyperkube.raw")
	n.Run("systemctl", "enable", "systemd-sysext")

	n.WriteFile(plain, "KUBERNETES_MASTER: perhaps\n", 0o600)
	n.Reboot()
	n.Await("", "systemctl", "is-failed", installtree.CredentialUnit)
	wantRefusal(t, n, "the credential "+installtree.KubeEnvCredential+": line 1", "hyperkube", "node", "status")

	n.WriteFile("/root/kube-env", testnode.KubeEnv(controlPlane), 0o600)
	n.Shell("rm " + plain + "; mkdir -p /etc/credstore.encrypted; systemd-creds encrypt /root/kube-env " + encrypted)
	n.Reboot()
	awaitConfigured(n)
	n.Run("cmp", "/root/kube-env", "/etc/kubernetes/kube-env")

	n.Run("hyperkube", "node", "reset", "--yes")
	n.Reboot()
	n.Await("waiting", "systemctl", "show", "--property=SubState", installtree.StartUnit)
	n.Run("systemctl", "start", installtree.CredentialUnit)
	awaitWaiting(t, n)
	n.Run("test", "!", "-e", "/etc/kubernetes/kube-env")

	n.Shell("rm /etc/kubernetes/kube-env.credential; systemctl start " + installtree.CredentialUnit)
	awaitConfigured(n)
}
