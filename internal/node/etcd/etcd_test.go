package etcd

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

const dataDir, database = "/data", "/data/member/snap/db"

var slot = &installed.Slot{Description: installtree.Description{ID: "0123456789abcdef", Release: treetest.Release("v1.37.1")}}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestASaveOrARestoreIsWholeOrNotAtAll(t *testing.T) {
	n, snapshot := fakenode.New(t), SnapshotOf(slot)
	n.Write("/hyperkube", "")
	save, restore := Save{dataDir, snapshot}, Restore{Snapshot: snapshot, DataDir: dataDir, Reader: n.Path("/hyperkube")}
	for _, step := range []struct {
		data        string
		action      machine.Action
		failAt      int
		left, saved string
	}{
		{"first", save, 0, "first", "first"}, {"second", save, 1, "second", "first"}, {"second", save, 0, "second", "second"},
		{"third", restore, 1, "third", "second"}, {"third", restore, 2, "third", "second"}, {"third", restore, 0, "second", "second"},
	} {
		n.Write(database, step.data)
		n.Changes, n.FailAt = nil, step.failAt
		err := n.Apply(t.Context(), step.action)
		// Other releases' installers go by this name and form.
		left, saved := n.Text(database), n.Text("/var/lib/hyperkube/etcd-snapshots/0123456789ab/snap/db")
		if (err == nil) != (step.failAt == 0) || left != step.left || saved != step.saved {
			t.Errorf("%+v: the data is %q and the snapshot %q: %v", step, left, saved, err)
		}
		if folders := append(n.Glob(state.SnapshotDir+"/*"), n.Glob(dataDir+"/*")...); len(folders) != 2 {
			t.Errorf("%+v left %q", step, folders)
		}
	}
	if info, err := os.Stat(n.Path(state.SnapshotDir)); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the snapshots, which hold every Secret, are open to others: %v", err)
	}
}

func TestFindTakesTheLaterOfAReleasesSnapshots(t *testing.T) {
	n := fakenode.New(t)
	n.Write(database, "")
	if found := Find(n.Machine, slot); found != "" {
		t.Error(found)
	}
	for _, snapshot := range []string{SnapshotOf(slot), SnapshotOfTag("v1.37.1"), SnapshotOf(slot)} {
		n.Pass(time.Hour)
		must(t, n.Apply(t.Context(), Save{dataDir, snapshot}))
		if found := Find(n.Machine, slot); found != snapshot {
			t.Errorf("found %s, not %s", found, snapshot)
		}
	}
	n.Write(SnapshotOfTag("v1.37.1")+".new/half", "")
	must(t, n.Apply(t.Context(), Prune{SnapshotOf(slot)}))
	if left := n.Glob(state.SnapshotDir + "/*"); !slices.Equal(left, []string{SnapshotOf(slot)}) {
		t.Error(left)
	}
}

func TestAReplacedReleasesDataIsSavedOnce(t *testing.T) {
	n := fakenode.New(t)
	configured := func(tag string) {
		must(t, (&state.Node{Tag: tag, EtcdDataDir: dataDir, Servers: []state.Server{{Name: component.Etcd}}}).Write(n.Machine))
	}
	start := func(tag, want string) {
		t.Helper()
		must(t, SaveIfDue(t.Context(), n.Machine, tag))
		n.Write(database, n.Text(database)+tag)
		var got []string
		for _, snapshot := range n.Glob(state.SnapshotDir + "/*") {
			got = append(got, strings.TrimPrefix(snapshot, tagPrefix)+"="+n.Text(snapshot+"/snap/db"))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("after %s started, the snapshots are %q, want %q", tag, got, want)
		}
	}
	configured("A")
	start("A", "")
	start("B", "A=A")
	start("B", "A=A")
	configured("B")
	start("A", "A=A B=ABB")
	configured("A")
	start("C", "A=ABBA")
	configured("C")
	n.Write(state.InterruptedMark, "")
	start("D", "A=ABBA")
}

func TestNeedsOnOneDiskAddUp(t *testing.T) {
	n := fakenode.New(t)
	n.Write(database, strings.Repeat("x", 4<<20))
	n.Write(state.Dir+"/node.json", "")
	for _, each := range []struct {
		free map[string]int64
		want string
	}{
		{map[string]int64{"/": 142 << 20}, ""},
		{map[string]int64{"/": 138 << 20}, "has 138 MiB free"},
		{map[string]int64{"/var": 5 << 20, dataDir: 138 << 20}, ""},
		{map[string]int64{"/var": 3 << 20}, "the disk of " + state.SnapshotDir},
		{map[string]int64{dataDir: 135 << 20}, "the disk of " + dataDir},
	} {
		n.Free = each.free
		needs, err := Needs(n.Machine, dataDir, "")
		must(t, err)
		if err := CheckRoom(needs); (err == nil) != (each.want == "") || err != nil && !strings.Contains(err.Error(), each.want) {
			t.Errorf("%v: %v", each.free, err)
		}
	}
}

func TestStopEndsOnlyTheNodesPodsAndEtcdLast(t *testing.T) {
	n := fakenode.New(t)
	n.Unpack(slot.Release)
	n.Write(component.KubeletConfigFile, "")
	for _, name := range []string{component.Etcd, component.APIServer, "theirs"} {
		n.Write(component.ManifestDir+"/"+name+".yaml", "metadata: {namespace: kube-system, name: "+name+"}")
	}
	must(t, n.Units.Do(t.Context(), "start", "kubelet.service"))
	node := &state.Node{Name: "node1", Servers: []state.Server{{Name: component.Etcd}, {Name: component.Kubelet, Unit: "kubelet.service"}}}
	must(t, n.Apply(t.Context(), Stop(node, []string{Runner(node)}, []string{component.Etcd, component.APIServer})...))
	if want := []string{"systemctl stop kubelet.service", "remove pod kube-apiserver-node1", "remove pod etcd-node1"}; !slices.Equal(n.Changes[1:], want) {
		t.Errorf("%q", n.Changes)
	}
}
