package bundledruntime

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"

	"hyperpack/internal/model/bundled"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
)

const dropIn = "/etc/containerd/conf.d/mine.toml"

type node struct {
	*fakenode.Node
	spec Spec
}

func newNode(t *testing.T) *node {
	n := &node{Node: fakenode.New(t)}
	n.MakeBare()
	n.Installed["containerd"] = fakenode.Prints("")
	n.spec = Spec{Archive: n.Path(path.Join(installtree.DataDir, bundled.ArchiveName)), Sandbox: "registry.test/pause:3.10"}
	n.carry("v2.3.6")
	return n
}

func (n *node) carry(containerd string) {
	n.spec.Runtime = n.UnpackCarrying(fakenode.Version, containerd).Platforms[0].Runtime
}

func (n *node) plan() ([]machine.Action, error) {
	seen, err := Observe(n.T.Context(), n.Machine)
	if err != nil {
		return nil, err
	}
	return Plan(seen, n.spec)
}

func (n *node) try() error {
	actions, err := n.plan()
	if err != nil {
		return err
	}
	return n.Apply(n.T.Context(), actions...)
}

// converge returns how often the daemon was restarted, and requires that nothing is then left to do.
func (n *node) converge() (restarts int) {
	n.T.Helper()
	n.Changes = nil
	if err := n.try(); err != nil {
		n.T.Fatal(err)
	}
	if left, err := n.plan(); len(left) > 0 || err != nil {
		n.T.Fatalf("a second run would %v, %v", left, err)
	}
	return strings.Count(strings.Join(n.Changes, "\n"), "systemctl restart")
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("the error is %v, and should say %q", err, text)
	}
}

func TestOnlyWhatTheDaemonReadsAtItsStartRestartsIt(t *testing.T) {
	n := newNode(t)
	mirrors := func(url string) func() {
		return func() { n.spec.Mirrors = []kubeenv.Mirror{{Registry: "docker.io", URL: url}} }
	}
	for _, step := range []struct {
		what     string
		change   func()
		restarts int
	}{
		{"the first run", func() {}, 1},
		{"a boot", n.Reboot, 0},
		{"a release with the same runtime", func() { n.UnpackCarrying("v1.37.3", "v2.3.6") }, 0},
		{"another runtime", func() { n.carry("v2.3.7") }, 1},
		{"a drop-in", func() {
			n.Write(dropIn, "version = 3\r\nimports = ['../more.toml']\r\n")
			n.Write("/etc/containerd/more.toml", "")
		}, 1},
		{"a file that it imports", func() { n.Write("/etc/containerd/more.toml", "version = 3") }, 1},
		{"a proxy", func() { n.spec.Proxy = []string{"HTTPS_PROXY=http://u:secret@proxy.test"} }, 1},
		{"the first mirror", mirrors("http://one.test"), 1},
		{"another mirror", mirrors("http://two.test"), 0},
		{"an edit to our file", func() { n.Write(FixedFile, "") }, 1},
		{"a disabled unit", func() { _ = n.Units.Do(t.Context(), "disable", cri.BundledUnit) }, 0},
		{"a lost program", func() { n.Delete(binDir + "/" + bundled.Runc) }, 0},
	} {
		if step.change(); n.converge() != step.restarts {
			t.Errorf("%s: %q", step.what, n.Changes)
		}
	}
	if got := n.Text(binDir + "/" + bundled.Runc); got != "v2.3.7" || len(n.Glob(state.RuntimeDir+"/programs-*")) != 1 || !InPlace(n.Machine, n.spec.Runtime) {
		t.Errorf("runc is %q, among %q", got, n.Glob(state.RuntimeDir+"/*"))
	}
	for name, file := range n.Files() {
		if strings.Contains(file, "secret") && !strings.HasPrefix(file, "-rw-------") {
			t.Errorf("others can read the proxy's password in %s", name)
		}
		if strings.HasSuffix(name, ".toml") {
			if err := toml.Unmarshal([]byte(n.Text(name)), &struct{}{}); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestTheCgroupDriverIsChosenOnce(t *testing.T) {
	for _, each := range []struct{ version1, cgroupfs, want bool }{{false, false, true}, {false, true, false}, {true, false, false}} {
		n := newNode(t)
		if n.spec.Cgroupfs = each.cgroupfs; each.version1 {
			n.Delete("/sys/fs/cgroup/cgroup.controllers")
		}
		n.converge()
		n.spec.Cgroupfs = !each.cgroupfs
		if n.converge() != 0 || strings.Contains(n.Text(FixedFile), systemdDriver) != each.want {
			t.Errorf("%+v:\n%s", each, n.Text(ConfigFile))
		}
	}
}

func TestARunAfterAnyFailureEndsOnTheSpecifiedRuntime(t *testing.T) {
	for _, then := range []string{"v2.3.7", "v2.3.6"} {
		clean := newNode(t)
		clean.carry(then)
		clean.converge()
		for done := 0; ; done++ {
			n := newNode(t)
			n.converge()
			n.carry("v2.3.7")
			actions, err := n.plan()
			if err != nil || done > len(actions) {
				break
			}
			if err := n.Apply(t.Context(), actions[:done]...); err != nil {
				t.Fatal(err)
			}
			running := "v2.3.6"
			if slices.Contains(actions[:done], machine.Action(restart{true})) {
				running = "v2.3.7"
			}
			n.carry(then)
			if n.converge() == 0 && running != then {
				t.Errorf("after %v, the daemon stays on %s", actions[:done], running)
			}
			if diff := cmp.Diff(clean.Files(), n.Files()); diff != "" {
				t.Fatalf("after %v:\n%s", actions[:done], diff)
			}
		}
	}
}

func TestAFaultLeavesTheDaemonRunning(t *testing.T) {
	fails := func(machine.Command) (string, error) { return "", errors.New("its own words") }
	for want, fault := range map[string]func(*node){
		dropIn + ": line 2":                   func(n *node) { n.Write(dropIn, "version = 3\n[plugins\n") },
		dropIn + " starts with a byte order":  func(n *node) { n.Write(dropIn, "\ufeffversion = 3\n") },
		dropIn + " sets bin_dir":              func(n *node) { n.Write(dropIn, "[plugins.'io.containerd.grpc.v1.cri'.cni]\nbin_dir = '/x'\n") },
		dropIn + " sets bin_dir, ":            func(n *node) { n.Write(dropIn, "plugins.'io.containerd.cri.v1.runtime'.cni = {bin_dir = '/x'}\n") },
		"does not run on this host: its own":  func(n *node) { n.Installed["runc"] = fails },
		"was not restarted: its own words":    func(n *node) { n.Installed["containerd"] = fails },
		bundled.ArchiveName + " is damaged":   func(n *node) { n.Write(strings.TrimPrefix(n.spec.Archive, n.Root), "junk") },
		"install the release again":           func(n *node) { n.Delete(strings.TrimPrefix(n.spec.Archive, n.Root)) },
		"systemctl unmask " + cri.BundledUnit: func(n *node) { n.Mask(cri.BundledUnit, true) },
	} {
		n := newNode(t)
		n.converge()
		n.carry("v2.3.7")
		n.Changes = nil
		fault(n)
		wantError(t, n.try(), want)
		if strings.Contains(strings.Join(n.Changes, " "), "restart") || len(n.Glob(state.RuntimeDir+"/*"+asideSuffix)) > 0 {
			t.Errorf("%s: %q, %q", want, n.Changes, n.Glob(state.RuntimeDir+"/*"))
		}
	}
	n := newNode(t)
	n.Crashes["hyperkube-containerd"] = "containerd: bin_dir and bin_dirs"
	wantError(t, n.try(), "`journalctl -u hyperkube-containerd` ends:\n  containerd: bin_dir and bin_dirs")
}

func TestAKernelWithNoNftablesGetsTheLegacyBackEnd(t *testing.T) {
	n := newNode(t)
	delete(n.Installed, "iptables-nft")
	n.Installed["iptables-legacy"] = fakenode.Prints("")
	n.converge()
	if script := n.Text(legacyDir + "/ip6tables-restore"); !strings.Contains(script, toolsDir+"/ip6tables-legacy-restore ") {
		t.Errorf("%q, among %q", script, n.Glob(legacyDir+"/*"))
	}
	n.Installed["iptables-nft"] = fakenode.Prints("")
	n.carry("v2.3.7")
	if n.converge(); n.Exists(legacyDir) {
		t.Error("the legacy back end stays")
	}
}

func TestTeardownLeavesNothingThoughAnyCallFailsOnce(t *testing.T) {
	const task = cri.BundledState + "/io.containerd.runtime.v2.task/default/mine"
	for failAt, reached := 1, true; reached; failAt++ {
		n := newNode(t)
		n.Write(dropIn, "")
		before := n.Files()
		n.spec.Proxy = []string{"HTTP_PROXY=http://proxy.test"}
		n.converge()
		n.Write(state.RuntimeStore+"/meta.db", "")
		n.Write(task+"/init.pid", "7")
		n.Write("/proc/self/mountinfo", n.Text("/proc/self/mountinfo")+"30 22 0:40 / "+task+"/rootfs rw - overlay overlay rw\n")
		n.Changes, n.FailAt = nil, failAt
		n.Installed["ctr"] = func(c machine.Command) (string, error) { return "", n.Change(c.Args[2:]...) }
		err := n.Apply(t.Context(), Teardown(n.Machine)...)
		if reached = len(n.Changes) >= failAt; err != nil {
			err = n.Apply(t.Context(), Teardown(n.Machine)...)
		}
		if err != nil || !maps.Equal(before, n.Files()) || len(n.Running()) > 0 || len(Teardown(n.Machine)) > 0 {
			t.Fatalf("failure %d: %v; %q runs\n%s", failAt, err, n.Running(), cmp.Diff(before, n.Files()))
		}
		for _, call := range []string{"--namespace=default tasks delete --force mine", "umount " + task + "/rootfs"} {
			if !slices.Contains(n.Changes, call) {
				t.Errorf("%q lacks %q", n.Changes, call)
			}
		}
	}
}

func TestAHostThatFallsShortIsToldWhy(t *testing.T) {
	mount := func(line string) func(*node) {
		return func(n *node) { n.Write("/proc/self/mountinfo", n.Text("/proc/self/mountinfo")+line+"\n") }
	}
	glibc := func(version string) func(*node) {
		return func(n *node) {
			n.Write(fakenode.Libc, "GNU C Library (GNU libc) stable release version "+version+".\n")
		}
	}
	noOverlay := func(n *node) { n.Write("/proc/filesystems", "\text4\n"); delete(n.Installed, "modprobe") }
	for _, each := range []struct {
		want   string
		change func(*node)
	}{
		{"", glibc("2.38")},
		{"", glibc("2.100")},
		{"needs glibc 2.38, and this host has 2.9", glibc("2.9")},
		{"has no glibc", func(n *node) { n.Delete(fakenode.Libc) }},
		{"", func(n *node) { n.spec.Runtime.Glibc = ""; n.Delete(path.Dir(fakenode.Libc)) }},
		{"needs systemd 244, and this host has 239", func(n *node) { n.Installed["systemctl"] = fakenode.Prints("systemd 239 (239-82.el8)\n") }},
		{"needs libseccomp.so.2", func(n *node) { n.Delete(path.Dir(fakenode.Libc) + "/libseccomp.so.2") }},
		{"needs mount", func(n *node) { delete(n.Installed, "mount") }},
		{"lacks net namespaces and seccomp", func(n *node) { n.Delete("/proc/self/ns/net"); n.Delete("/proc/self/status") }},
		{"lacks the overlay file system", noOverlay},
		{"", func(n *node) { noOverlay(n); n.Write(dropIn, "[plugins.x]\n  snapshotter = 'native'\n") }},
		{"mounted noexec", mount("30 22 0:40 / /var rw,noexec - ext4 /dev/vdb rw")},
		{"", mount("30 22 0:40 / /var/lib/hyper rw,noexec - ext4 /dev/vdb rw")},
		{"is on an overlay", mount("30 22 0:40 / /var/lib rw - overlay overlay rw")},
		{"has 99 MiB free, and the bundled runtime needs 100", func(n *node) { n.Free["/"] = 99 << 20 }},
		{"", func(n *node) { n.converge(); n.Free["/"] = 99 << 20 }},
	} {
		n := newNode(t)
		each.change(n)
		short := ObserveHost(t.Context(), n.Machine).Judge(n.spec.Runtime)
		if (short == nil) != (each.want == "") || short != nil && !strings.Contains(short.Error(), each.want) {
			t.Errorf("want %q, got %v", each.want, short)
		}
	}
}

func TestAFolderThatWasHalfRemovedIsUnpackedAgain(t *testing.T) {
	n := newNode(t)
	first := folderOf(n.spec.Runtime)
	n.carry("v2.3.7")
	n.converge()
	for _, program := range []string{bundled.Containerd, bundled.Ctr, bundled.Shim, bundled.Runc} {
		n.Write(path.Join(first, bundled.BinDir, program), "left over")
	}
	n.carry("v2.3.6")
	if n.converge(); n.Text(binDir+"/"+bundled.Runc) != "v2.3.6" {
		t.Errorf("runc is %q", n.Text(binDir+"/"+bundled.Runc))
	}
}

func TestRuncLooksForItsLibrariesWhereANodeHasThem(t *testing.T) {
	if bundled.InstallDir != cri.BundledPrograms {
		t.Errorf("it looks in %s, and they are in %s", bundled.InstallDir, cri.BundledPrograms)
	}
}

func TestTheOperatorsRegistriesComeBeforeTheMirrorForAll(t *testing.T) {
	n := newNode(t)
	n.Write(dropIn, "[plugins.'io.containerd.cri.v1.images'.registry]\nconfig_path = '/srv/certs.d'\n")
	// An earlier release put the mirror first, and left the folder of a removed one.
	n.Write(mirrorsDir+"/_default/hosts.toml", "# Written by `hyperkube node configure` from KUBE_REGISTRY_MIRRORS.\n")
	n.Write(mirrorsDir+"/quay.io/hosts.toml", "")
	n.Delete(mirrorsDir + "/quay.io/hosts.toml")
	n.spec.Mirrors = []kubeenv.Mirror{{Registry: kubeenv.AnyRegistry, URL: "http://mirror.test"}}
	n.converge()
	if !strings.Contains(n.Text(FixedFile), mirrorsDir+":/srv/certs.d:"+anyMirrorDir) ||
		len(n.Glob(mirrorsDir+"/*")) > 0 || !n.Exists(anyMirrorDir+"/_default/hosts.toml") {
		t.Errorf("%q, by\n%s", n.Glob(state.RuntimeDir+"/*certs.d/*"), n.Text(FixedFile))
	}
}
