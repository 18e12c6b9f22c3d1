//go:build e2e

package e2e

import (
	"runtime"
	"testing"

	"hyperpack/e2e/testnode"
)

// TestLongAPackagesUpgradeGoesBack follows docs/operator/upgrades.md.
func TestLongAPackagesUpgradeGoesBack(t *testing.T) {
	t.Parallel()
	forms := osForms{repack(t, "", "--only", "sysext,deb"), repack(t, "revision: 2\n", "--only", "sysext,deb")}
	t.Run("deb", func(t *testing.T) { t.Parallel(); forms.debGoesBack(t) })
	t.Run("sysext", func(t *testing.T) { t.Parallel(); forms.sysextGoesBack(t) })
}

func (f osForms) debGoesBack(t *testing.T) {
	n := testnode.Start(t, testnode.Containerd)
	n.Copy(formIn(t, f.first, "*.deb"), "/root/first.deb")
	n.Copy(formIn(t, f.second, "*.deb"), "/root/second.deb")
	n.Run("apt-get", "install", "--yes", "/root/first.deb")
	n.WriteKubeEnv(controlPlane, "KUBE_MODE: units")
	awaitConfigured(n)
	addConfigMap(n, "before")

	// The package may restart nothing, and at the next boot set-up cannot run, so etcd's unit is first.
	n.WriteFile("/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", 0o755)
	n.Shell("apt-get install --yes /root/second.deb; rm /usr/sbin/policy-rc.d; systemctl mask hyperkube-configure.path")
	n.Reboot()
	n.Await("saving etcd's data", "journalctl", "--boot", "--unit=etcd")
	n.Await("", "kubectl", "get", "configmap", "before")
	addConfigMap(n, "dropped")
	n.Shell("systemctl unmask hyperkube-configure.path; systemctl start hyperkube-configure")
	wantConfigMaps(t, n, "before dropped")

	n.Shell(`apt-get install --yes --allow-downgrades /root/first.deb
		hyperkube node rollback --restore-snapshot`)
	wantConfigMaps(t, n, "before")
	n.Await(`"release": "`+readRelease(t, f.first).Tag+`"`, "hyperkube", "node", "status", "--json")
}

func (f osForms) sysextGoesBack(t *testing.T) {
	n := testnode.Start(t, testnode.Containerd)
	put := func(dist string) {
		n.Copy(formIn(t, dist, runtime.GOARCH+"/hyperkube.raw"), "/root/hyperkube.raw")
		n.Shell("mkdir -p /var/lib/extensions; mv /root/hyperkube.raw /var/lib/extensions; systemd-sysext refresh")
	}
	put(f.first)
	configureNode(n, controlPlane)
	awaitConfigured(n)
	addConfigMap(n, "before")
	put(f.second)
	n.Run("systemctl", "restart", "hyperkube-configure")
	addConfigMap(n, "dropped")

	put(f.first)
	n.Run("hyperkube", "node", "rollback", "--restore-snapshot")
	wantRelease(t, n, f.first)
	wantConfigMaps(t, n, "before")
}
