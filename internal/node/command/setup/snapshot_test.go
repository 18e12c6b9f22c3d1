package setup

import (
	"context"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/preupgrade"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

const etcdDatabase = "/var/lib/etcd/member/snap/db"

// upgradedByPackage returns a running control plane whose files a package has just replaced.
func upgradedByPackage(t *testing.T, env string) (n *testNode, saved func() string) {
	n = newNode(t)
	n.configure(env)
	n.Write(etcdDatabase, "before")
	n.Unpack(treetest.Release("v1.37.3"))
	n.Changes = nil
	return n, func() string { return n.Text(etcd.SnapshotOfTag(fakenode.Version) + "/snap/db") }
}

func TestAPackagesUpgradeSavesTheDataOnce(t *testing.T) {
	for _, env := range []string{master, master + "KUBE_MODE: units\n"} {
		n, saved := upgradedByPackage(t, env)
		n.configure(env)
		n.Write(etcdDatabase, "after")
		if n.configure(env); saved() != "before" || len(n.did) > 0 {
			t.Errorf("the snapshot is %q, and a second run did %q", saved(), n.did)
		}
		// Otherwise the next upgrade would take none.
		if node, err := state.Read(n.Machine); err != nil || node.Snapshotted {
			t.Errorf("%+v, %v", node, err)
		}
	}
}

func TestSetUpTakesNoSnapshotAfterAnInstallerOrEtcdsUnit(t *testing.T) {
	const env = master + "KUBE_MODE: units\n"
	for want, before := range map[string]func(*testNode){
		"": func(n *testNode) { n.Write(state.InterruptedMark, "") },
		"before": func(n *testNode) {
			n.check(n.Units.Do(context.Background(), "stop", "etcd.service"))
			n.check(etcd.SaveIfDue(context.Background(), n.Machine, "v1.37.3"))
		},
	} {
		n, saved := upgradedByPackage(t, env)
		before(n)
		n.Write(etcdDatabase, "after")
		if n.configure(env); saved() != want {
			t.Errorf("the snapshot is %q, want %q", saved(), want)
		}
	}
}

func TestASnapshotThatCannotBeTakenLeavesEtcdRunning(t *testing.T) {
	n, saved := upgradedByPackage(t, master)
	n.Free["/var/lib/etcd"] = 100 << 20
	n.wantRefusal(master, "free some space")
	clear(n.Free)
	n.Mask("kubelet.service", true)
	n.wantRefusal(master, "systemctl unmask kubelet.service")
	n.Mask("kubelet.service", false)

	for n.FailAt = 1; saved() == "" && !t.Failed(); n.FailAt++ {
		n.Changes = nil
		_, err := n.try(master)
		if last := n.Changes[len(n.Changes)-1]; len(n.Changes) > n.FailAt && !slices.Contains(n.Running(), "pod etcd-node1") {
			t.Errorf("etcd is stopped after %s: %v", last, err)
		}
		if saved() == "" && strings.Contains(n.Text("/etc/kubernetes/manifests/etcd.yaml"), "v1.37.3") {
			t.Error("the new etcd runs with no snapshot")
		}
	}
}

func TestAMemberIsBackedUpAfterAPackageOrAnInstallerThatDidNot(t *testing.T) {
	for _, installing := range []bool{false, true} {
		n, _ := upgradedByPackage(t, master)
		n.check(state.Membership{Stage: state.Voting}.Write(n.Machine))
		if installing {
			n.Write(state.InterruptedMark, "")
		}
		n.Free[state.Dir] = 1 << 20
		n.wantRefusal(master, "for a backup")
		clear(n.Free)
		n.configure(master)
		file := preupgrade.BackupOf(fakenode.Version)
		if !n.Exists(file) {
			t.Fatalf("there is no backup after %q", n.did)
		}
		n.Delete(file)
		if n.configure(master); len(n.Glob(state.BeforeUpgradeDir+"/*")) > 0 {
			t.Error("a second run took another")
		}
	}
}
