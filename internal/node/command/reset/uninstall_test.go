package reset

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
)

// installedNode returns a node that is set up, and its files from before it had a release.
func installedNode(t *testing.T, env string) (*fakenode.Node, map[string]string) {
	n := fakenode.New(t)
	n.Images["example.test/theirs:1"] = "sha256:theirs"
	fresh := n.Files()
	n.Unpack(release)
	n.Installed["kube-proxy"] = fakenode.Prints("")
	setUp(t, n, env)
	return n, fresh
}

func uninstall(t *testing.T, n *fakenode.Node, u Uninstall) string {
	t.Helper()
	result, err := u.Run(t.Context(), n.Machine)
	must(t, err)
	return result
}

func wantExist(t *testing.T, n *fakenode.Node, want bool, names ...string) {
	t.Helper()
	for _, name := range names {
		if n.Exists(name) != want {
			t.Errorf("%s exists: %t\n%s", name, !want, n.Said())
		}
	}
}

func TestAPurgeLeavesAFreshMachineThoughAnyCallFailsOnce(t *testing.T) {
	for failAt, reached := 1, true; reached && !t.Failed(); failAt++ {
		n, fresh := installedNode(t, "")
		n.Write(builtin.VolumeDir+"/pvc-1/rows", "data")
		n.FailAt = failAt
		_, err := Uninstall{Purge: true}.Run(t.Context(), n.Machine)
		if reached = len(n.Changes) >= failAt; err != nil {
			wantExist(t, n, true, installtree.Binary)
			uninstall(t, n, Uninstall{Purge: true})
		}
		if diff := cmp.Diff(fresh, n.Files()); diff != "" {
			t.Errorf("after %q:\n%s", n.Changes, diff)
		}
		wantExist(t, n, false, state.Dir, state.RunDir, kubeletDir, "/etc/kubernetes", "/usr/libexec/hyperkube")
		if names := slices.Collect(maps.Keys(n.Images)); !slices.Equal(names, []string{"example.test/theirs:1"}) {
			t.Errorf("the runtime has %q after %q", names, n.Changes)
		}
		if running := n.Running(); len(running) != 1 {
			t.Errorf("%q still run", running)
		}
	}
}

func TestAnUninstallKeepsDataAndALaterPurgeTakesOnlyOurs(t *testing.T) {
	n, _ := installedNode(t, "KUBE_BACKUP_DIR: /srv/shared\n")
	ours := []string{"/srv/shared/hyperkube-node1-20270101T030000Z.tar.zst", builtin.VolumeDir + "/pvc-1", KeptKubeEnv}
	theirs := []string{
		"/srv/shared/hyperkube-node2-20270101T030000Z.tar.zst", "/srv/shared/notes.txt", "/srv/linked/file",
		builtin.VolumeDir + "/pvc-2/nfs/file", "/etc/kubernetes/pki/oidc.crt", "/usr/bin/kubectl",
	}
	n.Delete("/usr/bin/kubectl")
	for _, name := range append([]string{ours[0], ours[1] + "/rows", builtin.VolumeDir + "/pvc-2/rows"}, theirs...) {
		n.Write(name, "data")
	}
	must(t, os.Symlink(n.Path("/srv/linked"), n.Path(ours[1]+"/link")))
	n.Write("/proc/self/mountinfo", n.Text("/proc/self/mountinfo")+"90 1 0:9 / "+builtin.VolumeDir+"/pvc-2/nfs rw - nfs server:/ rw\n")

	uninstall(t, n, Uninstall{})
	wantExist(t, n, true, append(ours, theirs...)...)
	wantExist(t, n, false, installtree.Binary, installtree.DataDir)
	for _, name := range ours {
		if !strings.Contains(n.Said(), name+": ") {
			t.Errorf("%s is not named:\n%s", name, n.Said())
		}
	}
	uninstall(t, n, Uninstall{Purge: true})
	wantExist(t, n, false, append(ours, builtin.VolumeDir+"/pvc-2/rows")...)
	wantExist(t, n, true, theirs...)
}

func TestAnUninstallKeepsALaterEditOfContainerdsFile(t *testing.T) {
	const config = "/etc/containerd/config.toml"
	for _, edit := range []string{"# Mine.\n", "[debug]\nlevel = \"debug\"\n"} {
		n, _ := installedNode(t, "")
		edited := n.Text(config) + edit
		n.Write(config, edited)
		uninstall(t, n, Uninstall{Purge: true})
		if n.Text(config) != edited || !strings.Contains(n.Said(), config+" has been edited") {
			t.Errorf("%s\n%s", n.Text(config), n.Said())
		}
	}
}

func TestAnUninstallNamesTheCommandThatRemovesAPackage(t *testing.T) {
	owns := func(command machine.Command) (string, error) {
		if !strings.HasSuffix(command.Args[len(command.Args)-1], installtree.ContentsName) {
			return "", errors.New("no package has it")
		}
		return "hyperkube", nil
	}
	for want, install := range map[string]func(*fakenode.Node){
		"apt-get purge hyperkube": func(n *fakenode.Node) { n.Installed["dpkg-query"] = owns },
		"rpm --erase hyperkube":   func(n *fakenode.Node) { n.Installed["rpm"] = owns },
		"systemd-sysext refresh":  func(n *fakenode.Node) { n.Write("/usr/lib/extension-release.d/extension-release.hyperkube", "") },
	} {
		n, _ := installedNode(t, "")
		n.Write("/var/lib/dpkg/status", "")
		n.Write("/var/lib/rpm/rpmdb.sqlite", "")
		install(n)
		if result := uninstall(t, n, Uninstall{Purge: true}); !strings.Contains(result, want) {
			t.Errorf("want %q, got %q", want, result)
		}
		wantExist(t, n, true, installtree.Binary, installtree.UnitDir+"/"+installtree.StartUnit)
		wantExist(t, n, false, state.Dir, "/etc/kubernetes")
	}
}

func TestTheNodesLockOutlastsTheReleases(t *testing.T) {
	n := fakenode.New(t)
	n.Write(string(machine.NodeLock), "")
	// A folder in the binary's place stops the removal at its first step.
	n.Write(installed.CurrentDir+"/hyperkube/file", "")
	n.Write(installtree.Binary, "")
	n.Delete(installtree.Binary)
	must(t, os.Symlink("../lib/hyperkube/hyperkube", n.Path(installtree.Binary)))
	if removeReleases(t.Context(), n.Machine) == nil {
		t.Fatal("the releases were removed")
	}
	wantExist(t, n, true, string(machine.NodeLock))
}
