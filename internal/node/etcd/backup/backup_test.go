package backup

import (
	"bytes"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/runningnode"
)

const pkiDir = component.PKIDir + "/"

func controlPlane(t *testing.T, lines string) *runningnode.Node {
	n := runningnode.New(t, lines)
	n.MakeSharedKeys()
	var owned state.Owned
	for _, name := range append(slices.Clone(requiredKeys), "ca.key", "etcd/ca.key", "front-proxy-ca.key",
		"apiserver.crt", "etcd/healthcheck-client.crt", "etcd/healthcheck-client.key") {
		n.Write(pkiDir+name, "the text of "+name+"\n"+n.Text(pkiDir+name))
		owned.Files = append(owned.Files, pkiDir+name)
	}
	n.Must(state.OwnedFile.Write(n.Machine, &owned))
	n.Must(state.Cluster{UID: "first-uid"}.Write(n.Machine))
	return n
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("want %q, got %v", part, err)
	}
}

func TestABackupHoldsWhatSetUpCannotMakeAgain(t *testing.T) {
	n := controlPlane(t, "KUBE_APISERVER_ARGS: --audit-policy-file=/srv/audit.yaml --audit-log-path=/var/log/audit.log\n")
	n.Cluster.Etcd.Data = "the objects"
	for _, name := range []string{
		"/srv/audit.yaml", "/srv/token.csv", "/var/log/audit.log", "/etc/kubernetes/addons.d/app.yaml", "/etc/kubernetes/.swap", "/etc/kubernetes/old.tar.zst",
	} {
		n.Write(name, "the operator's")
	}
	n.Write("/etc/default/kubelet", "DAEMON_ARGS=--tls-cert-file=/srv/token.csv\n")
	n.Write("/etc/kubernetes/video", strings.Repeat("x", maxFile+1))
	n.Must(os.Symlink(".", n.Path("/etc/kubernetes/pki/etcd/.loop")))
	file, err := Write(t.Context(), n.Machine, "/srv")
	n.Must(err)

	var snapshot bytes.Buffer
	b, err := Source{File: file}.Read(t.Context(), n.Machine, Sinks{Snapshot: &snapshot})
	n.Must(err)
	var paths []string
	for _, each := range b.Files {
		if paths = append(paths, strings.TrimPrefix(each.Path, pkiDir)); string(each.Data) != n.Text(each.Path) || each.Owned != IsKey(each.Path) {
			t.Errorf("%+v", each)
		}
	}
	want := []string{
		"/etc/default/kubelet", "/etc/kubernetes/addons.d/app.yaml", component.KubeEnvFile,
		"ca.crt", "ca.key", "etcd/ca.crt", "etcd/ca.key", "front-proxy-ca.crt", "front-proxy-ca.key", "sa.key", "sa.pub",
		"/srv/audit.yaml", "/srv/token.csv",
	}
	if diff := cmp.Diff(want, paths); diff != "" {
		t.Error(diff)
	}
	if !strings.HasPrefix(snapshot.String(), "the objects") || !strings.HasPrefix(n.Files()[file], "-rw------- ") ||
		!strings.Contains(n.Said(), "video is left out") || b.Addresses[0].String() != "192.0.2.11" {
		t.Errorf("the snapshot %q, of %v, in %.20s, with %s", &snapshot, b.Addresses, n.Files()[file], n.Said())
	}
}

func TestOnlyTheNodesOwnOldestBackupsMakeWay(t *testing.T) {
	n := controlPlane(t, "")
	n.Must(Record{Dir: "/srv/safe", Keep: 2}.Do(t.Context(), n.Machine))
	others := []string{"/srv/safe/hyperkube-node1-b-20200101T000000Z.tar.zst", "/srv/safe/hyperkube-node1-keep.tar.zst", "/srv/safe/20200101T000000Z"}
	for _, name := range append(others, "/srv/safe/.hyperkube-node1.part") {
		n.Write(name, "")
	}
	var taken []string
	for _, step := range []time.Duration{time.Hour, time.Hour, time.Hour, -24 * time.Hour} {
		n.Pass(step)
		file, err := Write(t.Context(), n.Machine, "")
		n.Must(err)
		taken = append(taken, file)
	}
	// The one from a clock that went back pushes out none.
	if diff := cmp.Diff(state.Union(others, taken[1:]...), n.Glob("/srv/safe/*")); diff != "" {
		t.Error(diff)
	}
}

func TestAFailureKeepsTheOlderBackupsAndIsRemembered(t *testing.T) {
	for cause, arrange := range map[string]func(*runningnode.Node){
		"MiB free":                     func(n *runningnode.Node) { n.Free[state.BackupDir] = 1 << 20 },
		"etcd does not answer":         func(n *runningnode.Node) { n.Crashes[component.Etcd] = "" },
		"etcd's data is damaged":       func(n *runningnode.Node) { n.Installed["etcd"] = fakenode.Prints("a page is lost") },
		"sa.key is missing":            func(n *runningnode.Node) { n.Delete(pkiDir + "sa.key") },
		"ca.key is missing or damaged": func(n *runningnode.Node) { n.Write(pkiDir+"etcd/ca.key", "") },
		"sa.pub is missing or damaged": func(n *runningnode.Node) { n.Write(pkiDir+"sa.pub", "garbage") },
		fakenode.ErrInjected.Error():   func(n *runningnode.Node) { n.FailAt = len(n.Changes) + 1 },
	} {
		n := controlPlane(t, "")
		n.Must(Record{Keep: 1}.Do(t.Context(), n.Machine))
		good, err := Write(t.Context(), n.Machine, "")
		n.Must(err)
		n.Pass(time.Hour)
		arrange(n)
		_, err = Write(t.Context(), n.Machine, "")
		wantError(t, err, cause)
		last, failure, err := History(n.Machine)
		if left := n.Glob(state.BackupDir + "/*"); err != nil || last.File != good || !strings.Contains(failure, cause) || !slices.Equal(left, []string{good}) {
			t.Errorf("%s: %v, %q, %v, and %v is left", cause, last, failure, err, left)
		}
	}
}

func TestABackupReplacesOnlyAnother(t *testing.T) {
	n := controlPlane(t, "")
	n.Write("/srv/empty", "")
	for range 2 {
		_, err := Write(t.Context(), n.Machine, "/srv/empty")
		n.Must(err)
	}
	for target, message := range map[string]string{component.KubeEnvFile: "is not overwritten", "/absent/file": "/absent cannot take", "/absent/": "/absent cannot take"} {
		_, err := Write(t.Context(), n.Machine, target)
		wantError(t, err, message)
	}
	if _, failure, _ := History(n.Machine); failure != "" || n.Exists("/absent") {
		t.Errorf("a mistyped path left its mark: %q", failure)
	}
	n.Must(state.RestoringFile.Write(n.Machine, state.Restoring{Arguments: []string{"/my file"}}))
	_, err := Write(t.Context(), n.Machine, "")
	wantError(t, err, "hyperkube node restore '/my file'")
}

func TestOnlyANodeWithOurEtcdTakesOne(t *testing.T) {
	wantError(t, Supported(&state.Node{}), "a worker")
	wantError(t, Supported(&state.Node{ControlPlane: true, EtcdDataDir: "/var/lib/etcd"}), "kubeadm")
	wantError(t, Supported(&state.Node{ControlPlane: true}), "outside etcd")
}

func TestASnapshotThatIsCutShortIsNotKept(t *testing.T) {
	for _, text := range []string{"", "short", strings.Repeat("x", 4096)} {
		name := path.Join(t.TempDir(), "snapshot")
		err := os.WriteFile(name, []byte(text), 0o600)
		file, openErr := os.Open(name)
		if err := errors.Join(err, openErr); err != nil {
			t.Fatal(err)
		}
		_, err = checkSnapshot(file)
		wantError(t, errors.Join(err, file.Close()), "did not arrive whole")
	}
}

func TestOnlyANodeThatWasToldNeverHasNoSchedule(t *testing.T) {
	const usual = installtree.BackupCalendar
	for _, c := range []struct {
		was, asked, want string
	}{
		{"", "", usual}, {"", "daily", "daily"}, {"daily", "", usual}, {"", kubeenv.Never, kubeenv.Never},
		{usual, kubeenv.Never, kubeenv.Never}, {kubeenv.Never, "", kubeenv.Never},
	} {
		got := Settings{Schedule: c.was}.With(kubeenv.Backup{Schedule: c.asked})
		if got != (Settings{Schedule: c.want, Dir: state.BackupDir, Keep: defaultKeep}) || (got.Timer() != "") != (c.want == "daily") {
			t.Errorf("%+v: %+v, %q", c, got, got.Timer())
		}
	}
}

func TestBackupsFromBeforeANewCAMakeWayToo(t *testing.T) {
	n := controlPlane(t, "")
	n.Must(Record{Keep: 1}.Do(t.Context(), n.Machine))
	takeOne(n)
	// A rotation puts the new CA first in the bundle.
	old := n.Text(component.CAFile)
	n.Delete(component.CAFile)
	n.MakeSharedKeys()
	n.Write(component.CAFile, n.Text(component.CAFile)+old)
	if diff := cmp.Diff([]string{takeOne(n)}, n.Glob(state.BackupDir+"/*")); diff != "" {
		t.Error(diff)
	}
}

func TestAFileThatOnlyItsFolderHidStaysHidden(t *testing.T) {
	const tokens = "/srv/private/tokens.csv"
	n := controlPlane(t, "KUBE_APISERVER_ARGS: --audit-policy-file="+tokens+"\n")
	n.Write(tokens, "secret")
	n.Must(errors.Join(os.Chmod(n.Path(tokens), 0o644), os.Chmod(n.Path(path.Dir(tokens)), 0o700)))
	file, err := Write(t.Context(), n.Machine, "")
	n.Must(err)
	b, err := Source{File: file}.Read(t.Context(), n.Machine, Sinks{})
	n.Must(err)
	if mode := b.File(tokens).Mode; mode != 0o600 {
		t.Errorf("it would come back as %v", mode)
	}
}

func TestABackupTellsOfTheAlarmThatItHolds(t *testing.T) {
	n := controlPlane(t, "")
	n.Cluster.Etcd.Alarms = []string{"memberID:1 alarm:CORRUPT"}
	_, err := Write(t.Context(), n.Machine, "")
	if n.Must(err); !strings.Contains(n.Said(), "may be damaged") {
		t.Errorf("it said %q", n.Said())
	}
}
