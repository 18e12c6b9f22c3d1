package node

import (
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

// answering runs a command on a fake machine with this input, and wants this status and text.
func answering(n *fakenode.Node, input string, status int, printed string, arguments ...string) {
	n.T.Helper()
	var output strings.Builder
	got := run(cmdutil.WithMachine(n.T.Context(), n.Machine), arguments, strings.NewReader(input), &output, &output)
	if got != status || !strings.Contains(output.String(), printed) {
		n.T.Errorf("%q: status %d, want %d and %q:\n%s", arguments, got, status, printed, &output)
	}
}

// withEtcdData returns a machine on which v1.37.2 has replaced the release that set it up.
func withEtcdData(t *testing.T) *fakenode.Node {
	n := fakenode.New(t)
	n.Unpack(treetest.Release("v1.37.2"))
	n.Write("/data/member/snap/db", "objects")
	node := state.Node{Tag: "v1.37.1", EtcdDataDir: "/data", Servers: []state.Server{{Name: component.Etcd, Unit: "etcd.service"}}}
	if err := node.Write(n.Machine); err != nil {
		t.Fatal(err)
	}
	return n
}

func TestInstallAndRollBackOnTheRunningMachine(t *testing.T) {
	n := fakenode.New(t)
	n.Delete("/run/containerd")
	answering(n, "", 2, "does not go with --root", "install", "bundle", "--force", "--root", n.Root)
	answering(n, "", 0, "v1.37.1 is installed; the node sets itself up", "install", bundleOf(t, "v1.37.1"))
	answering(n, "", 1, "no previous release", "rollback")
	answering(n, "", 0, "v1.37.2 is installed", "install", bundleOf(t, "v1.37.2"))
	answering(n, "", 1, "no snapshot of etcd from v1.37.1", "rollback", "--restore-snapshot")
	answering(n, "", 0, "v1.37.1 is installed", "rollback")
}

func TestEtcdsUnitSavesTheDataOfAReplacedRelease(t *testing.T) {
	n := withEtcdData(t)
	_, command, _ := strings.Cut(n.Text(installtree.UnitDir+"/etcd.service.d/10-hyperkube-snapshot.conf"), "hyperkube node ")
	answering(n, "", 0, "saving etcd's data", strings.Fields(command)...)
	if saved := n.Text(etcd.SnapshotOfTag("v1.37.1") + "/snap/db"); saved != "objects" {
		t.Errorf("the snapshot is %q", saved)
	}
}

func TestResetAsksFirst(t *testing.T) {
	n := withEtcdData(t)
	for _, answer := range []string{"", "n\n", "yes please\n"} {
		if answering(n, answer, 1, "CLUSTER'S DATA: /data/member", "reset"); !n.Exists("/data/member") {
			t.Fatalf("%q was taken for yes", answer)
		}
	}
	if answering(n, " Yes\r\n", 0, "the node is reset", "reset"); n.Exists("/data/member") {
		t.Error("the data stays")
	}
	answering(n, "", 0, "the node is reset", "reset", "--yes")
}

func TestOnlyANewMinorVersionOfEtcdsUnitWaitsForItsSnapshot(t *testing.T) {
	release := treetest.Release("v1.37.2")
	for _, each := range []struct {
		kubernetes, etcd string
		status           int
		said             string
	}{
		{"v1.37.1", release.Etcd, 0, "etcd starts with no copy"},
		{"v1.36.3", release.Etcd, 1, "etcd does not start"},
		{"v1.37.1", "v3.5.0", 1, "etcd does not start"},
	} {
		n := withEtcdData(t)
		node, err := state.Read(n.Machine)
		if err != nil {
			t.Fatal(err)
		}
		if node.Kubernetes, node.Etcd = each.kubernetes, each.etcd; node.Write(n.Machine) != nil {
			t.Fatal("the record was not written")
		}
		if unit := n.Text(installtree.UnitDir + "/etcd.service.d/10-hyperkube-snapshot.conf"); !strings.Contains(unit, "ExecStartPre=+/") {
			t.Fatalf("the unit ignores the status:\n%s", unit)
		}
		n.Free["/var"] = 0
		answering(n, "", each.status, each.said, "snapshot")
		clear(n.Free)
		n.Changes, n.FailAt = nil, 1
		answering(n, "", each.status, each.said, "snapshot")
		answering(n, "", 0, "saving etcd's data", "snapshot")
	}
}

func TestANodeThatLacksADiskIsNotTakenForANewMachine(t *testing.T) {
	n := fakenode.New(t)
	n.Delete("/run/containerd")
	answering(n, "", 0, "is installed", "install", bundleOf(t, "v1.37.1"))
	if err := state.MountsFile.Write(n.Machine, []state.Folder{{Path: "/var/lib/hyperkube", Mount: "/var/lib"}}); err != nil {
		t.Fatal(err)
	}
	const table, root = "/proc/self/mountinfo", "22 1 254:0 / / rw - ext4 /dev/vda rw\n"
	n.Write(table, root)
	answering(n, "", 1, "/var/lib is not mounted", "install", bundleOf(t, "v1.37.2"))
	answering(n, "", 1, "/var/lib is not mounted", "rollback")
	n.Write(table, root+"30 22 8:1 / /var/lib rw - ext4 /dev/sdb1 rw\n")
	answering(n, "", 0, "is installed", "install", bundleOf(t, "v1.37.2"))
}
