//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"hyperpack/e2e/testnode"
)

// debiansPolicy compiles Debian's SELinux policy in a scratch root, and returns a function that asks it
// for the label of a path, which is a dir, file or link.
func debiansPolicy(t *testing.T) func(kind, path string) string {
	root := t.TempDir()
	run(t, "env", "--chdir", root, "sh", "-ec", `
apt-get download selinux-policy-default selinux-utils policycoreutils
for package in *.deb; do dpkg-deb --extract "$package" .; done
mkdir -p var/lib/selinux etc/selinux
cat >etc/selinux/semanage.conf <<END
module-store = direct
compiler-directory = $PWD/usr/libexec/selinux/hll
[setfiles]
path = $(find "$PWD" -type f -name setfiles -executable)
args = -q -c \$@ \$<
[end]
[sefcontext_compile]
path = $PWD/usr/sbin/sefcontext_compile
args = \$@
[end]
END
usr/sbin/semodule --path "$PWD" --store default --noreload $(printf ' --install %s' usr/share/selinux/default/*.pp.bz2)`)
	return func(kind, path string) string {
		contexts := filepath.Join(root, "etc/selinux/default/contexts/files/file_contexts")
		return strings.TrimSpace(run(t, filepath.Join(root, "usr/sbin/matchpathcon"), "-n", "-f", contexts, "-m", kind, path))
	}
}

// No kernel here enforces a policy, so this shows the labels and not what they allow.
func TestLongSELinuxLabelsAreThePolicys(t *testing.T) {
	t.Parallel()
	testnode.Require(t, "apt-get", "dpkg-deb")
	release, policy := repack(t, "", "--only", "sysext,rootfs"), debiansPolicy(t)
	program := policy("file", "/usr/bin/hyperkube")
	if !strings.Contains(program, ":bin_t:") || policy("file", "/usr/lib/hyperkube/hyperkube") == program {
		t.Fatalf("the policy labels the packages' binary %s, and a slot's no differently", program)
	}

	t.Run("a merged sysext", func(t *testing.T) {
		n := testnode.Start(t, testnode.Containerd)
		n.Copy(formIn(t, release, runtime.GOARCH+"/hyperkube.raw"), "/var/lib/extensions/hyperkube.raw")
		n.Run("systemd-sysext", "merge")
		// The overlay has the same files. systemd labels /usr itself.
		for _, name := range strings.Fields(run(t, "tar", "-tf", formIn(t, release, "*-rootfs.tar.gz")))[1:] {
			path := filepath.Join("/", name)
			found := strings.Fields(n.Run("find", path, "-maxdepth", "0", "-printf", "%y %Z"))
			want := policy(map[string]string{"d": "dir", "f": "file", "l": "link"}[found[0]], path)
			// The extension follows Fedora, which has another name for that type and does not give it to presets.
			fedoras := "systemd_unit_file_t"
			if strings.HasPrefix(path, "/usr/lib/systemd/system-preset") {
				fedoras = "lib_t"
			}
			if want = strings.Replace(want, "systemd_unit_t", fedoras, 1); found[1] != want {
				t.Errorf("%s is %s, and the policy says %s", path, found[1], want)
			}
		}
	})

	t.Run("node install", func(t *testing.T) {
		root := t.TempDir()
		must(t, os.MkdirAll(root+"/usr/bin", 0o755))
		must(t, unix.Setxattr(root+"/usr/bin", "security.selinux", []byte(policy("dir", "/usr/bin")+"\x00"), 0))
		run(t, hyperkubeIn(dist(t)), "node", "install", bundleIn(dist(t)), "--root", root)
		if got := run(t, "stat", "--dereference", "--printf=%C", root+"/usr/bin/hyperkube"); got != program {
			t.Errorf("the binary is %s, and the policy says %s", got, program)
		}
	})
}
