package setup

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

func withPause(tag string) *releaseinfo.Release {
	release := treetest.Release(fakenode.Version)
	release.Tag = tag
	release.Platforms[0].Images = []releaseinfo.Image{{
		Name: releaseinfo.PauseImage, ID: "sha256:" + tag, Tags: []string{"registry.test/pause:" + tag, "registry.test/pause:3.10"},
	}}
	return release
}

func (n *testNode) runtimeRestarts() int {
	return strings.Count(strings.Join(n.Changes, "\n"), "restart --no-block containerd")
}

func TestAStoppedRuntimeIsStartedFilledAndRestartedOnce(t *testing.T) {
	const env = master + "HTTPS_PROXY: http://me:secret@proxy.test:3128\n"
	n := newNode(t)
	n.Unpack(withPause("r1"))
	n.Write("/etc/containerd/config.toml", "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.cni]\nbin_dir = '/opt/cni/bin'\nconf_dir = '/etc/cni/net.d'\n")
	n.check(n.Units.Do(t.Context(), "stop", "containerd.service"))
	n.configure(env)
	if n.RuntimeConfig.SandboxImage != "registry.test/pause:3.10" || !n.Exists("/opt/cni/bin/bridge") ||
		!strings.Contains(n.Text("/etc/systemd/system/containerd.service.d/hyperkube-proxy.env"), "me:secret@") {
		t.Errorf("%+v after %q", n.RuntimeConfig, n.did)
	}
	if said := n.Said() + strings.Join(n.did, "\n"); strings.Contains(said, "secret@") {
		t.Error(said)
	}

	for _, tag := range []string{"r2", "r3"} {
		n.Unpack(withPause(tag))
		n.configure(env)
	}
	// The release before stays, for a rollback.
	want := []string{"registry.test/pause:3.10", "registry.test/pause:r2", "registry.test/pause:r3"}
	if got := n.Pinned(); !slices.Equal(got, want) || n.runtimeRestarts() != 1 {
		t.Errorf("pinned %q after %q", got, n.Changes)
	}
}

func TestOnlyANewNodeOnCgroupV2GetsTheSystemdDriver(t *testing.T) {
	const v2 = "/sys/fs/cgroup/cgroup.controllers"
	for name, each := range map[string]struct {
		change    func(*testNode)
		env, want string
	}{
		"new":            {func(*testNode) {}, "", "systemd"},
		"told otherwise": {func(*testNode) {}, "KUBELET_ARGS: --cgroup-driver=cgroupfs", "cgroupfs"},
		"with pods": {func(n *testNode) {
			n.check(n.Units.Do(t.Context(), "stop", "containerd.service"))
			n.Write("/run/containerd/io.containerd.runtime.v2.task/k8s.io/1/init.pid", "")
		}, "", "cgroupfs"},
		"set up before": {func(n *testNode) {
			n.configure(master + "KUBELET_ARGS: --cgroup-driver=cgroupfs")
			n.check(n.Units.Do(t.Context(), "disable", "kubelet.service"))
			n.Reboot()
		}, "", "cgroupfs"},
		"cgroup v1": {func(n *testNode) {
			n.Delete(v2)
			for _, name := range []string{"cpu", "cpuacct", "cpuset", "memory", "pids", "devices", "freezer"} {
				n.Write("/sys/fs/cgroup/"+name+"/tasks", "")
			}
		}, "KUBELET_ARGS: --fail-cgroupv1=false", "cgroupfs"},
	} {
		n := newNode(t)
		each.change(n)
		n.configure(master + each.env)
		systemd := n.RuntimeConfig.Containerd.Runtimes["runc"].Options.SystemdCgroup
		if systemd != (each.want == "systemd") || !strings.Contains(n.Text(component.KubeletConfigFile), "cgroupDriver: "+each.want) {
			t.Errorf("%s: SystemdCgroup is %t, and the kubelet has:\n%s", name, systemd, n.Text(component.KubeletConfigFile))
		}
	}
}

func TestPluginsGoWhereTheRestartedRuntimeWillLook(t *testing.T) {
	n := newNode(t)
	n.Write("/etc/containerd/config.toml", "version = 2\n[plugins.'io.containerd.grpc.v1.cri'.cni]\nbin_dir = '/opt/cni/bin'\n")
	started := time.Now().Add(-time.Hour)
	n.check(os.Chtimes(n.Path("/run/containerd/containerd.sock"), started, started))
	if n.configure(master); !n.Exists("/opt/cni/bin/bridge") {
		t.Errorf("%q", n.did)
	}
}

func TestAReadOnlyConfigurationIsRefusedByName(t *testing.T) {
	n := newNode(t)
	n.Unpack(withPause("r1"))
	n.Containerd.Config = "/usr/share/containerd/config.toml"
	n.Write(n.Containerd.Config, "version = 2\n")
	n.Write("/proc/self/mountinfo", n.Text("/proc/self/mountinfo")+"23 22 254:1 / /usr/share ro - ext4 /dev/vdb ro\n")
	n.wantRefusal(master, n.Containerd.Config, "read-only", "registry.test/pause:3.10")
}
