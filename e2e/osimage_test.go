//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
)

const osTargets = "rootfs,sysext,deb,rpm,salt,sysv"

// osForms is a release with every OS form, and its next revision with those that can be upgraded.
type osForms struct{ first, second string }

// formIn returns the one file in a release's os/ folder that matches the pattern.
func formIn(t *testing.T, dist, pattern string) string {
	t.Helper()
	matches, err := filepath.Glob(filepath.Join(dist, "os", pattern))
	if err != nil || len(matches) != 1 {
		t.Fatalf("os/%s matches %v: %v", pattern, matches, err)
	}
	return matches[0]
}

func TestOSImages(t *testing.T) {
	t.Parallel()
	testnode.Require(t, "dpkg", "rpm", "rpmbuild", "lintian", "fsck.erofs")
	forms := osForms{repack(t, "", "--only", osTargets), repack(t, "revision: 2\n", "--only", "sysext,deb,rpm")}
	for name, test := range map[string]func(*testing.T){
		"whole":                   forms.areWhole,
		"reproducible":            forms.areReproducible,
		"lintian":                 forms.passLintian,
		"dpkg":                    forms.inDpkgsRoot,
		"rpm":                     forms.inRPMsRoot,
		"init scripts":            forms.initScriptsRun,
		"salt":                    forms.saltRecipeRenders,
		"overlay follows no link": forms.overlayFollowsNoLink,
		"overlay node":            forms.overlayMakesANode,
		"sysext node":             forms.sysextMakesANode,
		"deb node":                forms.debMakesANode,
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t) })
	}
}

func (f osForms) areWhole(t *testing.T) {
	for _, release := range []string{dist(t), f.first} {
		wantText(t, "the verdict", offline(t, hyperpack(t), "verify", release), "is whole")
	}
}

func (f osForms) areReproducible(t *testing.T) {
	again := filepath.Join(t.TempDir(), "elsewhere")
	run(t, "sh", "-c", `umask 077; TZ=Asia/Tokyo GOMAXPROCS=1 exec "$@"`, "sh", hyperpack(t), "build", "--only", osTargets, "-o", again,
		"-f", filepath.Join(f.first, "..", "hyperpack.yaml"), "--prebuilt", filepath.Join(dist(t), "bin"), "--cache-dir", t.TempDir())
	run(t, "diff", "--recursive", filepath.Join(f.first, "os"), filepath.Join(again, "os"))
	for target := range strings.SplitSeq(osTargets, ",") {
		if !slices.ContainsFunc(readRelease(t, again).Files, func(file releaseinfo.File) bool { return file.Target == target }) {
			t.Errorf("the target %s wrote nothing", target)
		}
	}
}

func (f osForms) overlayFollowsNoLink(t *testing.T) {
	root, outside := t.TempDir(), t.TempDir()
	must(t, os.MkdirAll(filepath.Join(root, "usr/lib"), 0o755))
	must(t, os.Symlink("usr/lib", filepath.Join(root, "lib")))
	must(t, os.Symlink(outside, filepath.Join(root, "usr/lib/systemd")))
	run(t, "tar", "-xf", formIn(t, f.first, "*-rootfs.tar.gz"), "-C", root)
	if escaped := run(t, "ls", "-A", outside); escaped != "" {
		t.Errorf("outside the root there is now %q", escaped)
	}
	if got := run(t, "find", root, "-mindepth", "1", "-maxdepth", "1", "-not", "-name", "usr", "-printf", "%P %l"); got != "lib usr/lib" {
		t.Errorf("beside usr the root holds %q", got)
	}
}

// awaitWaiting checks that an installed node with no kube-env runs nothing and fails nothing.
func awaitWaiting(t *testing.T, n *testnode.Node) {
	t.Helper()
	n.Await("waiting", "systemctl", "show", "--property=SubState", installtree.StartUnit)
	if busy := n.Run("systemctl", "list-units", "--no-legend", "--type=service", "kube*", "etcd*", "hyperkube*"); busy != "" {
		t.Errorf("with no kube-env, these are running or failed:\n%s", busy)
	}
}

// awaitConfigured waits for configuring to end since the last boot or restart, and for a Ready node.
func awaitConfigured(n *testnode.Node) {
	awaitSetup(n)
	n.AwaitReady(n)
}

func (f osForms) overlayMakesANode(t *testing.T) {
	n := testnode.New(t, testnode.Containerd)
	run(t, "tar", "-xf", formIn(t, f.first, "*-rootfs.tar.gz"), "-C", n.Root)
	// As in a real image, so that this is a first boot and systemd applies presets.
	must(t, os.Remove(n.Path("/etc/machine-id")))
	// They also enable this, which would wait two minutes for a link that networkd manages.
	must(t, os.Symlink("/dev/null", n.Path("/etc/systemd/system/systemd-networkd-wait-online.service")))
	n.Boot()
	awaitWaiting(t, n)
	n.WriteKubeEnv("KUBERNETES_MASTER: true")
	awaitConfigured(n)
}

func (f osForms) sysextMakesANode(t *testing.T) {
	image := formIn(t, f.first, runtime.GOARCH+"/hyperkube.raw")
	run(t, "fsck.erofs", "--extract", image)
	n := testnode.Start(t, testnode.Containerd)
	n.Copy(image, "/var/lib/extensions/hyperkube.raw")
	n.Run("systemctl", "enable", "--now", "systemd-sysext")
	awaitWaiting(t, n)
	if _, err := n.Try("touch", "/usr/probe"); err == nil || !strings.Contains(err.Error(), "Read-only") {
		t.Errorf("writing to /usr gave %v", err)
	}
	n.WriteKubeEnv("KUBERNETES_MASTER: true")
	awaitConfigured(n)

	// The node's old status says Ready too, but only a running kubelet serves logs.
	n.Reboot()
	awaitConfigured(n)
	n.Await("", "kubectl", "logs", "--namespace=kube-system", "--tail=1", "kube-scheduler-"+n.Name)

	n.Copy(formIn(t, f.second, runtime.GOARCH+"/hyperkube.raw"), "/root/hyperkube.raw")
	n.Shell("mv /root/hyperkube.raw /var/lib/extensions; systemd-sysext refresh; systemctl restart hyperkube-configure")
	f.awaitUpgrade(t, n)
}

func (f osForms) awaitUpgrade(t *testing.T, n *testnode.Node) {
	t.Helper()
	n.Await(":"+readRelease(t, f.second).Tag, "cat", "/etc/kubernetes/manifests/kube-apiserver.yaml")
	awaitConfigured(n)
	n.Run("test", "-s", snapshots+"/tag-"+readRelease(t, f.first).Tag+"/snap/db")
}

func (f osForms) debMakesANode(t *testing.T) {
	n := testnode.Start(t, testnode.Containerd)
	n.Copy(formIn(t, f.first, "*.deb"), "/root/first.deb")
	n.Copy(formIn(t, f.second, "*.deb"), "/root/second.deb")
	n.Run("apt-get", "install", "--yes", "/root/first.deb")
	awaitWaiting(t, n)
	n.WriteKubeEnv("KUBERNETES_MASTER: true")
	awaitConfigured(n)

	n.Run("apt-get", "install", "--yes", "/root/second.deb")
	f.awaitUpgrade(t, n)

	// A removal that may stop nothing still disables the units, and the same version enables them again.
	const enabled = "systemctl is-enabled kubelet " + installtree.ImagesUnit + " " + installtree.MonitorUnit
	n.WriteFile("/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", 0o755)
	n.Run("apt-get", "remove", "--yes", "hyperkube")
	n.Shell("systemctl is-active kubelet; test -z \"$(find /etc/systemd -name '*kube*' -type l)\"; rm /usr/sbin/policy-rc.d")
	n.Run("apt-get", "install", "--yes", "/root/second.deb")
	n.Await("enabled\nenabled\nenabled", "sh", "-c", enabled)
	awaitConfigured(n)

	n.Run("apt-get", "purge", "--yes", "hyperkube")
	left := n.Shell(`test -s /etc/kubernetes/kube-env; find /etc/systemd/system -name '*kube*'
		systemctl list-units --no-legend --state=active kubelet.service 'hyperkube*'`)
	if left != "" {
		t.Errorf("after removal there remain:\n%s", left)
	}
}
