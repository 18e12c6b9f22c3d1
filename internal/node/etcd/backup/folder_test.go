package backup

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/runningnode"
)

func takeOne(n *runningnode.Node) string {
	n.T.Helper()
	n.Pass(time.Hour)
	file, err := Write(n.T.Context(), n.Machine, "")
	n.Must(err)
	return file
}

func TestAnEmptyEtcdWithTheSameKeysPrunesNoGoodBackup(t *testing.T) {
	n := controlPlane(t, "")
	n.Must(Record{Keep: 1}.Do(t.Context(), n.Machine))
	good := takeOne(n)
	// The node's record still names the first cluster.
	n.Cluster.Put(fakenode.SystemNamespace, corev1.Namespace{ObjectMeta: metav1.ObjectMeta{UID: "second-uid"}})
	takeOne(n)
	empty := takeOne(n)
	if diff := cmp.Diff([]string{good, empty}, n.Glob(state.BackupDir+"/*")); diff != "" || !strings.Contains(n.Said(), "holds the cluster second-uid") {
		t.Error(diff, n.Said())
	}
}

func TestABackupWithNoUIDPrunesNone(t *testing.T) {
	n := controlPlane(t, "")
	n.Must(Record{Keep: 1}.Do(t.Context(), n.Machine))
	n.Delete(state.ClusterFile.Path)
	if diff := cmp.Diff([]string{takeOne(n), takeOne(n)}, n.Glob(state.BackupDir+"/*")); diff != "" {
		t.Error(diff)
	}
}

func TestABackupFailsWhileItsFolderIsNotMounted(t *testing.T) {
	const table, disk = "/proc/self/mountinfo", "30 22 8:1 / /mnt/safe rw - ext4 /dev/sdb1 rw\n"
	settings := Settings{Dir: "/mnt/safe/cluster"}
	for way, learn := range map[string]func(*runningnode.Node){
		"from set-up": func(n *runningnode.Node) {
			actions, err := settings.NoteMount(n.Machine)
			n.Must(err)
			n.Must(n.Apply(t.Context(), actions...))
		},
		"from a backup": func(n *runningnode.Node) { takeOne(n) },
		"from fstab":    func(n *runningnode.Node) { n.Write("/etc/fstab", "LABEL=safe /mnt/safe ext4 nofail 0 2\n") },
	} {
		n := controlPlane(t, "")
		n.Must(Record(settings).Do(t.Context(), n.Machine))
		unmounted := n.Text(table)
		n.Write(table, unmounted+disk)
		learn(n)
		n.Write(table, unmounted)
		n.Delete("/mnt/safe/cluster")

		// A set-up in between, as at a boot, does not forget the mount.
		if actions, err := settings.NoteMount(n.Machine); err != nil || len(actions) > 0 {
			t.Errorf("%s: %v, %v", way, actions, err)
		}
		for _, target := range []string{"", settings.Dir + "/mine.tar.zst"} {
			_, err := Write(t.Context(), n.Machine, target)
			wantError(t, err, "/mnt/safe is not mounted")
		}
		if _, failure, _ := History(n.Machine); n.Exists(settings.Dir) || failure == "" {
			t.Errorf("%s: the folder was made on the root disk, or the failure %q is not kept", way, failure)
		}
		_, err := Write(t.Context(), n.Machine, "/etc")
		n.Must(err)
		n.Write(table, unmounted+disk)
		takeOne(n)
	}
}

func FuzzNamespaceUID(f *testing.F) {
	f.Add("4f2b", []byte("k8s:enc:secretbox:v1:"))
	f.Add("4f2b", []byte("k8s\x00\x12\xff"))
	f.Fuzz(func(t *testing.T, uid string, other []byte) {
		namespaceUID(other)
		var namespace corev1.Namespace
		namespace.SetUID(types.UID(uid))
		raw, _ := namespace.Marshal()
		stored, _ := (&runtime.Unknown{Raw: raw}).Marshal()
		if got := namespaceUID(slices.Concat([]byte("k8s\x00"), stored)); got != uid {
			t.Errorf("got %q, want %q", got, uid)
		}
	})
}
