//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
)

func (f osForms) passLintian(t *testing.T) {
	// The spelling of Kubernetes' messages takes most of the time, and can give no warning.
	run(t, "lintian", "--allow-root", "--fail-on=error,warning", "--dont-check-part=binaries/spelling", formIn(t, f.first, "*.deb"))
}

// packageManager drives dpkg or rpm in a scratch root. It gets no input, so a prompt is a failure.
type packageManager struct {
	// pattern matches our package, and rival is another that is named kubelet.
	pattern, rival           string
	install, verify, version []string
	remove                   []string
}

func (f osForms) lifeCycle(t *testing.T, root *testnode.Node, m packageManager) {
	do := func(command []string, last string) string { return run(t, command[0], append(command[1:], last)...) }
	const settings = "DAEMON_ARGS=--v=4 # The operator's.\n"
	do(m.install, formIn(t, f.first, m.pattern))
	root.WriteFile("/etc/default/kubelet", settings, 0o644)
	must(t, os.Symlink("/usr/lib/systemd/system/kubelet.service", root.Path("/etc/systemd/system/multi-user.target.wants/kubelet.service")))
	output, err := exec.Command(m.install[0], append(m.install[1:], m.rival)...).CombinedOutput()
	if err == nil || !strings.Contains(string(output), "conflicts") {
		t.Fatalf("installing another kubelet gave %v: %s", err, output)
	}

	do(m.install, formIn(t, f.second, m.pattern))
	release := readRelease(t, f.second)
	if got, want := do(m.version, "hyperkube"), strings.TrimPrefix(release.Version, "v")+"-2"; got != want {
		t.Errorf("after the upgrade the version is %s, want %s", got, want)
	}
	if changed := do(m.verify, "hyperkube"); changed != "" {
		t.Errorf("files differ from the package's record:\n%s", changed)
	}
	run(t, "cmp", root.Path("/usr/bin/kubelet"), hyperkubeIn(dist(t)))
	leftOver := func() string { return run(t, "find", root.Path("/usr"), root.Path("/etc/systemd"), "-name", "*kube*") }
	if !strings.Contains(leftOver(), "wants/kubelet.service") {
		t.Error("the upgrade disabled the kubelet")
	}

	do(m.remove, "hyperkube")
	if left := leftOver(); left != "" {
		t.Errorf("after removal there remain:\n%s", left)
	}
	if got := run(t, "cat", root.Path("/etc/default/kubelet")); got != settings {
		t.Errorf("/etc/default/kubelet now holds %q", got)
	}
}

func (f osForms) inDpkgsRoot(t *testing.T) {
	root := testnode.New(t, testnode.Containerd)
	source, rival := t.TempDir(), filepath.Join(t.TempDir(), "rival.deb")
	must(t, os.Mkdir(filepath.Join(source, "DEBIAN"), 0o755))
	must(t, os.WriteFile(filepath.Join(source, "DEBIAN/control"), []byte("Package: kubelet\nVersion: 1\nArchitecture: all\nDescription: a rival\n"), 0o644))
	run(t, "dpkg-deb", "--nocheck", "--build", source, rival)
	dpkg := func(action string) []string {
		return []string{"dpkg", "--root=" + root.Root, "--log=/dev/null", action}
	}
	f.lifeCycle(t, root, packageManager{
		pattern: "*.deb", rival: rival, install: dpkg("--install"), verify: dpkg("--verify"), remove: dpkg("--purge"),
		version: []string{"dpkg-query", "--admindir=" + root.Path("/var/lib/dpkg"), "--show", "--showformat=${Version}"},
	})
}

// emptyRPM builds a package that has only a name and these further tags.
func emptyRPM(t *testing.T, name, tags string) string {
	dir := t.TempDir()
	spec := fmt.Sprintf("Name: %s\nVersion: 1\nRelease: 1\nSummary: empty\nLicense: none\nBuildArch: noarch\n%s\n%%description\n%%files\n", name, tags)
	must(t, os.WriteFile(filepath.Join(dir, "spec"), []byte(spec), 0o644))
	run(t, "rpmbuild", "--define", "_topdir "+dir, "--dbpath", dir, "-bb", filepath.Join(dir, "spec"))
	return filepath.Join(dir, "RPMS/noarch", name+"-1-1.noarch.rpm")
}

func (f osForms) inRPMsRoot(t *testing.T) {
	root := testnode.New(t, testnode.Containerd)
	rpm := func(args ...string) []string {
		return append([]string{"rpm", "--root=" + root.Root, "--dbpath=/var/lib/rpm"}, args...)
	}
	// The manual's command must pass where signatures are required, which is rpm 6's default.
	manual, err := os.ReadFile("../docs/vendor/os-images.md")
	must(t, err)
	documented := regexp.MustCompile(`(?m)^rpm (--upgrade.*) dist/os/`).FindSubmatch(manual)
	if documented == nil {
		t.Fatal("the manual has no rpm --upgrade")
	}
	install := rpm(append(strings.Fields(string(documented[1])), "--define=_pkgverify_level all")...)
	// The root is Debian's, so rpm has to be told what it holds.
	run(t, "rpm", rpm("--install", emptyRPM(t, "system", "Provides: /bin/sh iptables util-linux"))[1:]...)
	f.lifeCycle(t, root, packageManager{
		pattern: "*.rpm", rival: emptyRPM(t, "kubelet", ""), install: install, verify: rpm("--verify"), remove: rpm("--erase"),
		version: rpm("--query", "--queryformat=%{VERSION}-%{RELEASE}"),
	})
}
