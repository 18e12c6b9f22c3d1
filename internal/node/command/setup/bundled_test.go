package setup

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

const (
	onBundled = "CONTAINER_RUNTIME_ENDPOINT: " + cri.BundledEndpoint + "\n"
	onHosts   = "CONTAINER_RUNTIME_ENDPOINT: unix:///run/containerd/containerd.sock\n"
)

// carrying returns a machine with a containerd of its own, and a release that carries another.
func carrying(t *testing.T) *testNode {
	n := newNode(t)
	n.FitBundled()
	n.UnpackCarrying(fakenode.Version, "v2.3.7")
	return n
}

func (n *testNode) wantBundled(want bool) {
	n.T.Helper()
	runtime, err := cri.Chosen(n.Machine)
	n.check(err)
	if runtime.IsBundled() != want || n.Exists(cri.BundledUnitFile) != want {
		n.T.Errorf("the node is on %s after %q", runtime.Endpoint, n.did)
	}
	if config := n.Text(component.KubeletConfigFile); !strings.Contains(config, string(runtime.Endpoint)) {
		n.T.Errorf("the kubelet is not on %s:\n%s", runtime.Endpoint, config)
	}
}

func TestABareMachineGetsTheBundledRuntime(t *testing.T) {
	t.Parallel()
	n := carrying(t)
	n.MakeBare()
	n.Write(fakenode.Libc, "GNU C Library (GNU libc) stable release version 2.36.\n")
	n.wantRefusal(master, "needs glibc 2.38, and this host has 2.36", "CONTAINER_RUNTIME_ENDPOINT")
	n.FitBundled()
	s, err := n.prepare(master)
	n.check(err)
	planned, err := s.DryRun(t.Context())
	n.check(err)
	n.configure(master)
	// Only the running daemon tells that it lacks no image, since this release has none.
	planned = without(planned, []string{"load the release's images into containerd"})
	// Nor can a dry run list its pods.
	if diff := cmp.Diff(planned, without(n.did, []string{"write " + state.PodsFile.Path})); diff != "" {
		t.Errorf("planned (-) and done (+):\n%s", diff)
	}
	n.wantBundled(true)
	if n.configure(master); len(n.did) > 0 {
		t.Errorf("the second run did %q", n.did)
	}
	n.Unpack(treetest.Release("v1.37.3"))
	n.wantRefusal(master, "v1.37.3 carries no runtime")
}

func TestTheHostsRuntimeIsLeftAloneThoughTheFirstRunFails(t *testing.T) {
	t.Parallel()
	n := carrying(t)
	// The kubelet's credentials are there by then, and the record is not.
	n.Mask("kubelet.service", true)
	s, err := n.prepare(master)
	n.check(err)
	if err := s.Apply(t.Context()); err == nil || !n.Exists(component.KubeletKubeconfig) || n.Exists(state.NodeFile.Path) {
		t.Fatalf("the run did not fail between the two: %v", err)
	}
	n.Mask("kubelet.service", false)
	n.configure(master + "HTTPS_PROXY: http://proxy.test\nKUBE_REGISTRY_MIRRORS: docker.io=http://mirror.test\n")
	n.wantBundled(true)
	touched := slices.Concat(n.Glob("/etc/containerd/*"), n.Glob("/etc/systemd/system/containerd.*"))
	if len(touched) > 0 || strings.Contains(strings.Join(n.Changes, "\n"), " containerd.service") {
		t.Errorf("%q, %q", touched, n.Changes)
	}
}

func TestANodeKeepsItsRuntimeUntilItsKubeEnvNamesTheOther(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.FitBundled()
	n.configure(master)
	n.wantRefusal(master+onBundled, "carries no runtime")
	n.UnpackCarrying("v1.37.3", "v2.3.7")
	n.configure(master)
	n.wantBundled(false)

	n.configure(master + onBundled)
	if n.wantBundled(true); !slices.Contains(n.did, "remove every pod from containerd.service") {
		t.Errorf("%q", n.did)
	}
	n.configure(master)
	n.wantBundled(true)

	n.Write(cri.Bundled().Endpoint.Socket(), "")
	n.wantRefusal(master+onHosts, "install iptables")
	n.Write("/usr/sbin/iptables", "")
	n.configure(master + onHosts)
	if n.wantBundled(false); !slices.Contains(n.did, "remove every pod from "+cri.BundledUnit) {
		t.Errorf("%q", n.did)
	}
}

func TestTheReconcilerLeavesAnInterruptedMoveToSetUp(t *testing.T) {
	t.Parallel()
	n := carrying(t)
	n.configure(master + onHosts)
	// Each run comes one action further, until one has recorded its kube-env.
	for at := 1; n.reconcile().Problem == ""; at++ {
		n.failAction = at
		if _, err := n.try(master + onBundled); err == nil {
			t.Fatal("the reconciler never named the move")
		}
	}
	n.configure(master + onBundled)
	if n.wantBundled(true); !slices.Contains(n.did, "remove every pod from containerd.service") {
		t.Errorf("%q", n.did)
	}
}

func TestAKubeletOfKubeadmsIsNotMoved(t *testing.T) {
	t.Parallel()
	const env = master + "KUBE_MODE: kubeadm\n"
	n := carrying(t)
	n.configure(env + onHosts)
	n.Write(component.KubeletKubeconfig, "")
	n.wantRefusal(env+onBundled, "kubeadm gave this kubelet the runtime at unix:///run/containerd")
}
