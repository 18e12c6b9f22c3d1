//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"hyperpack/e2e/testnode"
)

// The system is Debian's, with Debian's rpm: no distribution of rpms is to be had from Debian's mirror.
func TestLongRPMMakesANode(t *testing.T) {
	t.Parallel()
	testnode.Require(t, "rpmbuild")
	forms := osForms{repack(t, "", "--only", "rpm"), repack(t, "revision: 2\n", "--only", "rpm")}
	manual, err := os.ReadFile("../docs/vendor/os-images.md")
	must(t, err)
	install := regexp.MustCompile(`(?m)^rpm --upgrade.* dist/os/`).Find(manual)
	if install == nil {
		t.Fatal("the manual has no rpm --upgrade")
	}
	n := testnode.Start(t, testnode.Containerd.With("rpm"))
	upgradeTo := func(release string) {
		file := formIn(t, release, "*.rpm")
		n.Copy(file, "/root/dist/os/"+filepath.Base(file))
		t.Log(n.Shell("cd /root; exec 2>&1; " + string(install) + filepath.Base(file)))
		n.Run("rpm", "--verify", "hyperkube")
	}
	// rpm has to be told what dpkg has installed.
	n.Copy(emptyRPM(t, "system", "Provides: /bin/sh iptables util-linux"), "/root/system.rpm")
	t.Log(n.Shell("rpm --version; rpm --install --nosignature /root/system.rpm"))

	upgradeTo(forms.first)
	awaitWaiting(t, n)
	n.PowerCut()
	n.WriteKubeEnv(wholeCluster)
	n.Boot()
	awaitConfigured(n)
	url := proveWorkloads(t, n)

	upgradeTo(forms.second)
	forms.awaitUpgrade(t, n)
	n.Reboot()
	awaitConfigured(n)
	awaitWeb(n, url)
	n.Run("rpm", "--verify", "hyperkube")

	n.Run("rpm", "--erase", "hyperkube")
	left := n.Shell(`test -s /etc/kubernetes/kube-env; test -d /var/lib/etcd/member
		find /usr /etc/systemd/system -name '*kube*' -not -path '/usr/share/doc/*'
		systemctl list-units --no-legend --state=active kubelet.service 'hyperkube*'`)
	if left != "" {
		t.Errorf("after removal there remain:\n%s", left)
	}
}
