package setup

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

// wantRestarts runs set-up, which must restart just these servers.
func (n *testNode) wantRestarts(env string, want ...string) {
	n.T.Helper()
	before := n.instances()
	n.configure(env)
	if got := n.restartedSince(before); !slices.Equal(got, want) {
		n.T.Errorf("%q restarted %q, want %q", env, got, want)
	}
}

func TestOnlyWhatChangedIsRestarted(t *testing.T) {
	for _, mode := range []string{"pods", "units"} {
		n, env := newNode(t), master+"KUBE_MODE: "+mode+"\n"
		n.configure(env)
		env += "KUBE_SCHEDULER_ARGS: --v=2\n"
		n.wantRestarts(env, component.Scheduler)
		env += "EXTRA_SANS: api.example.test\n"
		n.wantRestarts(env, component.APIServer)
		n.Write("/etc/default/kubelet", "DAEMON_ARGS=--v=2\n")
		n.wantRestarts(env, component.Kubelet)
		n.Pass(310 * 24 * time.Hour)
		n.wantRestarts(env, component.Etcd, component.APIServer, component.ControllerManager, component.Proxy, component.Scheduler, component.Kubelet)
	}
}

func TestAMaskedUnitIsTheOperatorsChoice(t *testing.T) {
	n, env := newNode(t), master+"KUBE_MODE: units\n"
	n.configure(env)
	n.Mask(installtree.MonitorUnit, true)
	env += "KUBE_SCHEDULER_ARGS: --v=2\n"
	n.wantRestarts(env, component.Scheduler)

	n.Mask("kubelet.service", true)
	env += "KUBELET_ARGS: --v=2\n"
	n.wantRestarts(env)
	n.Mask("kubelet.service", false)
	n.wantRestarts(env, component.Kubelet)

	n.check(n.Units.Do(t.Context(), "stop", "kube-proxy.service"))
	n.Mask("kube-proxy.service", true)
	n.wantRestarts(env)
	n.check(n.Units.Do(t.Context(), "stop", "kube-scheduler.service"))
	n.Mask("kube-scheduler.service", true)
	n.wantRefusal(env, "systemctl unmask kube-scheduler.service")
}

func TestTheOperatorsOwnEtcdIsLeftAlone(t *testing.T) {
	n, env := newNode(t), master+"ETCD_SERVERS: https://127.0.0.1:2379\n"
	n.Write(component.ManifestDir+"/my-etcd.yaml", "kind: Pod\nmetadata: {name: etcd, namespace: kube-system}\n")
	n.check(n.Units.Do(t.Context(), "start", "etcd.service"))
	for _, mode := range []string{"pods", "units", "pods"} {
		n.configure(env + "KUBE_MODE: " + mode)
	}
	if i := slices.IndexFunc(n.Changes[1:], func(change string) bool { return strings.Contains(change, "etcd") }); i >= 0 {
		t.Error(n.Changes[i+1])
	}
	if !slices.Contains(n.Running(), "pod etcd-node1") {
		t.Error(n.Running())
	}
}

func TestTheOperatorsCAIsNotOwned(t *testing.T) {
	n := newNode(t)
	n.MakePair(component.PKIDir+"/ca", "")
	n.configure(master)
	owned, err := state.ReadOwned(n.Machine)
	n.check(err)
	if slices.Contains(owned.Files, component.CAFile) || !slices.Contains(owned.Files, component.PKIDir+"/etcd/ca.key") {
		t.Error(owned.Files)
	}
}

func TestANewPodWaitsForWhatItNeeds(t *testing.T) {
	for crashing, held := range map[string]string{component.Etcd: component.APIServer, component.APIServer: component.ControllerManager} {
		n := newNode(t)
		n.Crashes[crashing] = "Error: it is broken"
		_, err := n.try(master)
		if err == nil || !strings.Contains(err.Error(), "it is broken") || n.Exists(component.ManifestDir+"/"+held+".yaml") {
			t.Errorf("with %s down: %v; running: %q", crashing, err, n.Running())
		}
		delete(n.Crashes, crashing)
		n.configure(master)
	}
}

func TestAnInterruptedInstallIsStartedAgain(t *testing.T) {
	n := newNode(t)
	n.configure(master)
	running := n.Running()
	n.check(n.Apply(t.Context(), machine.WriteFile{Path: state.InterruptedMark, Mode: 0o644}, machine.Systemctl{Verb: "stop", Units: []string{"kubelet.service"}}))
	if n.configure(master); n.Exists(state.InterruptedMark) || !slices.Equal(n.Running(), running) {
		t.Error(n.Running())
	}
}

// revision returns a release whose API server's image also has kubeadm's name, which lacks the revision.
func revision(tag string) *releaseinfo.Release {
	release := treetest.Release(fakenode.Version)
	release.Tag = tag
	release.Platforms[0].Images = []releaseinfo.Image{{
		Name: component.APIServer, ID: "sha256:" + tag,
		Tags: []string{"registry.test/kube-apiserver:" + tag, "registry.test/kube-apiserver:" + fakenode.Version},
	}}
	return release
}

func TestANewRevisionReachesKubeadmsServersAndTheNodesLabel(t *testing.T) {
	n, env := newNode(t), master+"KUBE_MODE: kubeadm\n"
	n.Unpack(revision("v1.37.2-r1"))
	if line := n.configure(env); !strings.Contains(line, "kubeadm init") {
		t.Error(line)
	}
	// What kubeadm does is as on a node in pods mode, but for the names and marks.
	donor := newNode(t)
	donor.configure(master + "DNS_DOMAIN: corp.test\nKUBE_BUILTINS: none")
	for name := range donor.Files() {
		if strings.HasPrefix(name, component.ConfigDir) && !strings.Contains(name, "/args/") && name != component.KubeEnvFile || name == component.KubeletConfigFile {
			n.Write(name, strings.ReplaceAll(donor.Text(name), "Generated from kube-env", "By kubeadm"))
		}
	}
	n.check(n.Units.Do(t.Context(), "start", "kubelet.service"))
	n.check(finishAfterKubeadm(t.Context(), n.Machine))
	n.configure(env)
	n.wantRefusal(env+"DNS_DOMAIN: cluster.local", "corp.test", "cluster.local")

	for _, tag := range []string{"v1.37.2-r2", "v1.37.2-r3"} {
		n.Unpack(revision(tag))
		n.wantRestarts(env, component.APIServer, component.Kubelet)
		var node corev1.Node
		if n.Cluster.Get("/api/v1/nodes/node1", &node); node.Labels[kube.ReleaseLabel] != tag {
			t.Errorf("the Node's labels are %v", node.Labels)
		}
	}
	n.wantRestarts(env)
}
