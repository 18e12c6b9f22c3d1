package reset

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/command/setup"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

var release = treetest.Release(fakenode.Version)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// operatorsNode has files and units of its operator's where set-up puts its own.
func operatorsNode(t *testing.T) *fakenode.Node {
	n := fakenode.New(t)
	n.Unpack(release)
	for _, name := range []string{
		kubeletDir + "/notes.txt", kubeletDir + "/config.json", kubeletDir + "/lost+found/1", kubeletDir + "/seccomp/mine.json",
		component.PKIDir + "/oidc.crt", component.KubeletDropInDir + "/mine.conf", "/var/lib/etcd/lost+found/1",
	} {
		n.Write(name, "the operator's")
	}
	n.Write(component.ManifestDir+"/my-etcd.yaml", "metadata: {name: mine}\n")
	n.Installed[component.Proxy] = func(command machine.Command) (string, error) { return "", n.Change(command.Args...) }
	return n
}

func setUp(t *testing.T, n *fakenode.Node, env string) {
	t.Helper()
	slot, err := installed.InUse(n.Machine)
	must(t, err)
	s, err := setup.New(t.Context(), n.Machine, setup.Request{Slot: slot, EnvText: []byte("KUBERNETES_MASTER: true\n" + env), Timeout: time.Minute})
	must(t, err)
	must(t, s.Apply(t.Context()))
	_, err = s.Finish(t.Context())
	must(t, err)
	for _, name := range []string{"/pods/1/etc-hosts", "/pki/kubelet.key", "/cpu_manager_state"} {
		n.Write(kubeletDir+name, "the kubelet's")
	}
	n.Write(state.SnapshotDir+"/0123456789ab/snap/db", "")
	n.Changes = nil
}

// kept leaves out the runtime's configuration, which stays for the images' sake, and root's own kubeconfig.
func kept(n *fakenode.Node) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(n.Files())), func(name string) bool {
		return name == KeptKubeEnv || name == "/root/.kube/config" || strings.HasPrefix(name, "/etc/containerd/")
	})
}

func wantAsBefore(t *testing.T, n *fakenode.Node, before []string, running ...string) {
	t.Helper()
	if diff := cmp.Diff(before, kept(n)); diff != "" {
		t.Errorf("the files are not as before set-up:\n%s", diff)
	}
	want := state.Union(running, "containerd.service enabled=true active=true")
	if diff := cmp.Diff(want, n.Running()); diff != "" {
		t.Errorf("what runs:\n%s", diff)
	}
}

const waiting = installtree.StartUnit + " enabled=false active=true"

func TestResetUndoesSetUpThoughAnyCallFailsOnce(t *testing.T) {
	for _, mode := range []string{"pods", "units"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			for failAt, reached := 1, true; reached && !t.Failed(); failAt++ {
				n := operatorsNode(t)
				before := kept(n)
				setUp(t, n, "KUBE_MODE: "+mode+"\n")
				n.FailAt = failAt
				err := Run(t.Context(), n.Machine, release, false)
				if reached = len(n.Changes) >= failAt; err != nil {
					must(t, Run(t.Context(), n.Machine, release, false))
				}
				wantAsBefore(t, n, before, waiting)
				if !slices.Contains(n.Changes, "kube-proxy --cleanup") || !n.Exists(KeptKubeEnv) {
					t.Errorf("%q", n.Changes)
				}
			}
		})
	}
}

func TestAnOperatorsCAStays(t *testing.T) {
	const records = state.Dir + "/"
	for name, spoil := range map[string]func(*fakenode.Node){
		"listed":               func(*fakenode.Node) {},
		"by the first release": func(n *fakenode.Node) { n.Delete(records + "owned.json") },
		"whose set-up failed":  func(n *fakenode.Node) { n.Delete(records + "owned.json"); n.Delete(records + "node.json") },
		"with damaged records": func(n *fakenode.Node) { n.Write(records+"owned.json", "{"); n.Write(records+"node.json", "{") },
		"and then by this one": func(n *fakenode.Node) { n.Delete(records + "owned.json"); setUp(t, n, "KUBE_MODE: units\n") },
	} {
		t.Run(name, func(t *testing.T) {
			n := operatorsNode(t)
			n.MakePair(component.PKIDir+"/ca", "")
			before := kept(n)
			setUp(t, n, "KUBE_MODE: units\n")
			spoil(n)
			must(t, Run(t.Context(), n.Machine, release, false))
			wantAsBefore(t, n, before, waiting)
		})
	}
}

func TestAnOperatorsEtcdStays(t *testing.T) {
	n := operatorsNode(t)
	n.Write("/var/lib/etcd/member/snap/db", "the operator's")
	must(t, n.Units.Do(t.Context(), "enable", "--now", "etcd.service"))
	before := kept(n)
	setUp(t, n, "KUBE_MODE: units\nETCD_SERVERS: http://127.0.0.1:2379\n")
	if data, err := Data(t.Context(), n.Machine, release); err != nil || !slices.Equal(data, []string{state.SnapshotDir}) {
		t.Errorf("%q, %v", data, err)
	}
	must(t, Run(t.Context(), n.Machine, release, false))
	wantAsBefore(t, n, before, waiting, "etcd.service enabled=true active=true")
}

func TestWhatSetUpNeverRanStays(t *testing.T) {
	n := operatorsNode(t)
	for _, name := range []string{"/var/lib/etcd/member/snap/db", kubeletDir + "/pods/1/etc-hosts", component.KubeletConfigFile, component.KubeletKubeconfig} {
		n.Write(name, "of a cluster that something else made")
	}
	must(t, n.Units.Do(t.Context(), "enable", "--now", "kubelet.service"))
	before := kept(n)
	n.Write(component.KubeEnvFile, "KUBERNETES_MASTER: true\n")
	must(t, Run(t.Context(), n.Machine, release, false))
	wantAsBefore(t, n, before, waiting, "kubelet.service enabled=true active=true", "pod mine-node1")
}

func TestWhatKubeadmMadeGoes(t *testing.T) {
	n := operatorsNode(t)
	before := kept(n)
	setUp(t, n, "KUBE_MODE: kubeadm\n")
	for _, name := range []string{
		component.ManifestDir + "/etcd.yaml", component.ManifestDir + "/kube-apiserver.yaml", component.AdminKubeconfig,
		component.PKIDir + "/sa.key", component.KubeletConfigFile, kubeletDir + "/kubeadm-flags.env", "/var/lib/etcd/member/snap/db",
	} {
		n.Write(name, "kubeadm's")
	}
	must(t, Run(t.Context(), n.Machine, release, false))
	wantAsBefore(t, n, before, waiting)
}

func TestMaskedUnitsAreStoppedAndStayMasked(t *testing.T) {
	n := operatorsNode(t)
	before := kept(n)
	setUp(t, n, "")
	for _, unit := range []string{installtree.MonitorUnit, installtree.StartUnit, "kubelet.service"} {
		n.Mask(unit, true)
	}
	must(t, Run(t.Context(), n.Machine, release, false))
	wantAsBefore(t, n, before, installtree.MonitorUnit+" enabled=true active=false", "kubelet.service enabled=true active=false")
}

func TestOnlyThePodsVolumesAreUnmounted(t *testing.T) {
	n := operatorsNode(t)
	n.Write(kubeletDir+"/pods/lost+found/1", "")
	n.Write("/disk/plugins/lost+found/1", "")
	must(t, os.Symlink("../../../disk/plugins", n.Path(kubeletDir+"/plugins")))
	before := kept(n)
	n.Write(kubeletDir+"/pods/1/etc-hosts", "")
	n.Write(kubeletDir+"/plugins/driver/socket", "")
	var table string
	for i, point := range []string{"", "/pods", "/mine", "/pods-other/x", `/pods/a\040b`, `/pods/a\040b/c`, `/pods/a\040b`} {
		table += fmt.Sprintf("%d 1 0:1 / %s%s rw - tmpfs tmpfs rw\n", 30+i, kubeletDir, point)
	}
	n.Write("/proc/self/mountinfo", table+"50 1 0:1 / /disk/plugins/volume rw - nfs server:/ rw\n")

	n.FailAt = 1
	if err := cleanKubeletDir(t.Context(), n.Machine); err == nil || !n.Exists(kubeletDir+"/plugins/driver/socket") {
		t.Errorf("files were removed beside a volume that is still mounted: %v", err)
	}
	must(t, cleanKubeletDir(t.Context(), n.Machine))
	const volume = "umount " + kubeletDir + "/pods/a b"
	if diff := cmp.Diff([]string{"umount /disk/plugins/volume", volume, volume + "/c", volume}, n.Changes[1:]); diff != "" {
		t.Error(diff)
	}
	wantAsBefore(t, n, before)
}

func TestARuntimeThatIsDownStopsTheReset(t *testing.T) {
	n := operatorsNode(t)
	setUp(t, n, "")
	must(t, n.Units.Do(t.Context(), "stop", "containerd.service"))
	if err := Run(t.Context(), n.Machine, release, false); !strings.Contains(fmt.Sprint(err), "start containerd.service") || !n.Exists("/var/lib/etcd/member") {
		t.Error(err)
	}
}
