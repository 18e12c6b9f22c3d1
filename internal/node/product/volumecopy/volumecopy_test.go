package volumecopy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/feature"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakeapi"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/runningnode"
)

const (
	workerHealth = "/api/v1/nodes/node2/proxy/healthz"
	podsPath     = "/api/v1/namespaces/shop/pods/"
	dbFreezer    = "/sys/fs/cgroup/kubepods.slice/kubepods-podof_db.slice"
)

// site is a control plane with the volume shop/files, and a worker whose pod db has shop/data and shop/log.
type site struct {
	*runningnode.Node
	worker *fakenode.Node
	// features are those of the worker's release.
	features []string
	// before is called before the worker serves a request, and after when it has. Either may fail it.
	before, after func() error
}

func newSite(t *testing.T) *site {
	s := &site{Node: runningnode.New(t, ""), worker: fakenode.New(t), features: feature.All}
	s.Programs, s.before, s.after = s, func() error { return nil }, func() error { return nil }
	s.MakeSharedKeys()
	for _, name := range []string{"etcd/healthcheck-client.crt", "etcd/healthcheck-client.key"} {
		s.Write(component.PKIDir+"/"+name, "text")
	}
	s.Cluster.API.Mutate = func(_ fakeapi.Request, object fakeapi.Object) {
		if pod, isPod := object.(*corev1.Pod); isPod {
			pod.Status.Phase = corev1.PodRunning
		}
	}
	s.Cluster.Put("/api/v1/namespaces/shop", corev1.Namespace{})
	s.Cluster.Put("/api/v1/nodes/node2", corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{kube.ReleaseLabel: "v1"}}})
	s.addVolume("files", "node1")
	s.addVolume("data", "node2")
	s.addVolume("log", "node2")
	s.addPod(metav1.ObjectMeta{Name: "db"}, "data", "log")
	s.setRows("saved")
	return s
}

func (s *site) addVolume(name, node string) {
	s.Cluster.Put("/api/v1/persistentvolumes/"+name, corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{builtin.ProvisionedBy: builtin.Provisioner, "local.path.provisioner/selected-node": node}},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: builtin.VolumeDir + "/" + name}},
			ClaimRef:               &corev1.ObjectReference{Namespace: "shop", Name: name}, NodeAffinity: &corev1.VolumeNodeAffinity{},
		},
	})
}

func (s *site) addPod(meta metav1.ObjectMeta, claims ...string) {
	meta.UID = types.UID("of-" + meta.Name)
	pod := corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{NodeName: "node2"}}
	for _, claim := range claims {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim, VolumeSource: source})
	}
	s.Cluster.Put(podsPath+meta.Name, pod)
}

func (s *site) setRows(text string) {
	s.Write(builtin.VolumeDir+"/files/rows", text)
	s.worker.Write(builtin.VolumeDir+"/data/rows", text)
	s.worker.Write(builtin.VolumeDir+"/log/rows", text)
}

func (s *site) wantRows(want string) {
	s.T.Helper()
	got := s.Text(builtin.VolumeDir+"/files/rows") + "," + s.worker.Text(builtin.VolumeDir+"/data/rows") + "," + s.worker.Text(builtin.VolumeDir+"/log/rows")
	if got != want {
		s.T.Errorf("the rows are %q, want %q\n%s", got, want, s.Said())
	}
}

func (s *site) uidOf(name string) types.UID {
	var pod corev1.Pod
	s.Cluster.Get(podsPath+name, &pod)
	return pod.UID
}

func (*site) Has(string) bool { return true }

// Run is kubectl's exec on the worker.
func (s *site) Run(ctx context.Context, c machine.Command) (string, error) {
	if c.Args[0] == component.Etcd {
		return "", nil
	} else if c.Args[len(c.Args)-1] == feature.Verb {
		return strings.Join(s.features, "\n"), nil
	}
	if err := s.before(); err != nil {
		return "", err
	}
	var input strings.Builder
	err := Serve(ctx, s.worker.Machine, io.TeeReader(c.Stdin, &input), c.Stdout)
	if request, rest, _ := strings.Cut(input.String(), "\n"); err == nil && strings.Contains(request, `"`+opSend+`"`) && rest == "" {
		err = errors.New("kubectl fails to end an input that has been idle for the length of a copy")
	}
	return "", errors.Join(err, s.after())
}

func (s *site) backUp(pause bool) (backup.Source, *backup.Manifest) {
	s.T.Helper()
	s.Pass(time.Hour)
	file, err := backup.WriteWithVolumes(s.T.Context(), s.Machine, "", &Source{Pause: pause})
	s.Must(err)
	b, err := backup.Source{File: file}.Read(s.T.Context(), s.Machine, backup.Sinks{})
	s.Must(err)
	return backup.Source{File: file}, b
}

func (s *site) unpack(source backup.Source, b *backup.Manifest, change func(*state.RestoringVolume)) error {
	all := AsSaved(s.Machine, source, b)
	for _, v := range all {
		change(v)
	}
	s.Must(Record(s.Machine, all))
	return Unpack(s.T.Context(), s.Machine, source, b)
}

func asItIs(*state.RestoringVolume) {}

// watchOnce runs one round of the monitor's loop.
func (s *site) watchOnce() {
	s.T.Helper()
	s.Must(watchRound(s.T.Context(), s.Machine))
}

func (s *site) wantTidy() {
	s.T.Helper()
	left := slices.Concat(s.Glob(state.SpoolDir+"*"), s.Glob(builtin.VolumeDir+"/.*"), s.worker.Glob(builtin.VolumeDir+"/.*"))
	for _, path := range s.Cluster.Paths() {
		if strings.Contains(path, "/kube-system/pods/hyperkube-") {
			left = append(left, path)
		}
	}
	if len(left) > 0 {
		s.T.Errorf("there remain %q", left)
	}
}

func TestARestoreThatIsCutShortAnywhereLosesNothingAndIsFinished(t *testing.T) {
	for failAt, failed := 1, true; failed; failAt++ {
		s := newSite(t)
		source, b := s.backUp(false)
		s.setRows("later")
		s.Must(s.unpack(source, b, asItIs))
		s.wantRows("later,later,later")
		// A kill is the end of the context, at one of the requests to the worker or the API server.
		ctx, kill := context.WithCancel(t.Context())
		calls := 0
		s.after = func() error {
			if calls++; calls == failAt {
				kill()
			}
			return ctx.Err()
		}
		s.Cluster.API.Intercept = func(r fakeapi.Request) error {
			if r.Writes() && r.Namespace == "shop" {
				return s.after()
			}
			return nil
		}
		failed = Finish(ctx, s.Machine) != nil
		kill()
		s.after = func() error { return nil }
		s.watchOnce()
		s.wantRows("saved,saved,saved")
		aside := s.worker.Glob(state.VolumesBeforeRestorePrefix + "*/*/rows")
		if uid := s.uidOf("db"); uid == "" || uid == "of-db" || len(aside) != 2 || s.worker.Text(aside[0]) != "later" {
			t.Errorf("killed at %d: the pod is %q, and aside are %q", failAt, uid, aside)
		}
		if s.wantTidy(); !failed && failAt < 4 {
			t.Errorf("only %d steps were tried", failAt)
		}
	}
}

func TestVolumesWaitForTheirNodeAndFollowByThemselves(t *testing.T) {
	s := newSite(t)
	source, b := s.backUp(false)
	s.setRows("later")
	s.Cluster.ErrorStatuses[workerHealth] = http.StatusServiceUnavailable
	s.Must(errors.Join(s.unpack(source, b, asItIs), Finish(t.Context(), s.Machine)))
	s.wantRows("saved,later,later")
	if pending, _ := Pending(s.Machine); len(pending) != 2 || !strings.Contains(pending[0], "node2 does not answer") {
		t.Errorf("pending are %q", pending)
	}
	s.Delete(source.File)
	s.worker = fakenode.New(t)
	delete(s.Cluster.ErrorStatuses, workerHealth)
	// The pod's two volumes come together or not at all.
	requests := 0
	s.before = func() error {
		if requests++; requests == 2 {
			return errors.New("the cable is out")
		}
		return nil
	}
	if err := watchRound(t.Context(), s.Machine); err == nil {
		t.Error("a failure went unreported")
	}
	s.wantRows("saved,,")
	s.watchOnce()
	s.wantRows("saved,saved,saved")
	s.wantTidy()
}

func TestAVolumeThatCanGoNowhereNamesTheCommand(t *testing.T) {
	for _, c := range []struct {
		arrange func(*site)
		message string
	}{
		{func(s *site) { s.worker.Free["/"] = 1 << 20 }, "free some space there"},
		{func(s *site) { s.Cluster.ErrorStatuses[workerHealth], s.Free["/"] = http.StatusBadGateway, 1<<30 }, "it cannot wait here"},
	} {
		s := newSite(t)
		source, b := s.backUp(false)
		s.setRows("later")
		c.arrange(s)
		err := errors.Join(s.unpack(source, b, asItIs), Finish(t.Context(), s.Machine))
		pending, _ := Pending(s.Machine)
		if said := strings.Join(pending, "\n"); err == nil || !strings.Contains(said, c.message) || !strings.Contains(said, "restore --volumes --claim shop/data "+source.File) {
			t.Errorf("want %q, got %v and %q", c.message, err, said)
		}
		s.wantRows("saved,later,later")
	}
}

func TestNothingIsPlacedFromAFileThatIsDamagedAtItsEnd(t *testing.T) {
	s := newSite(t)
	source, b := s.backUp(false)
	s.setRows("later")
	s.Write(source.File, s.Text(source.File)+"more")
	if err := s.unpack(source, b, asItIs); err == nil {
		t.Error("it passed")
	}
	s.watchOnce()
	s.wantRows("later,later,later")
}

func TestOnlyMissingVolumesComeBackIfAsked(t *testing.T) {
	s := newSite(t)
	source, b := s.backUp(false)
	s.setRows("later")
	s.Delete(builtin.VolumeDir + "/files")
	s.Must(errors.Join(s.unpack(source, b, func(v *state.RestoringVolume) { v.IfMissing = true }), Finish(t.Context(), s.Machine)))
	if s.wantRows("saved,later,later"); s.uidOf("db") != "of-db" {
		t.Error("the pod was restarted")
	}
	s.wantTidy()
}

func TestAVolumeGoesWhereItsClaimIsBoundNow(t *testing.T) {
	s := newSite(t)
	source, b := s.backUp(false)
	s.setRows("later")
	s.addVolume("files", "node2")
	s.Cluster.Delete("/api/v1/persistentvolumes/log")
	for claim, message := range map[string]string{"shop/other": "name one of", "shop/log": "has no volume of the built-in storage now"} {
		if _, err := ForClaims(t.Context(), s.Machine, source, b, []string{claim}); err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("%s: %v", claim, err)
		}
	}
	chosen, err := ForClaims(t.Context(), s.Machine, source, b, []string{"shop/files"})
	s.Must(errors.Join(err, Add(s.Machine, chosen), Unpack(t.Context(), s.Machine, source, b), Finish(t.Context(), s.Machine)))
	if s.wantRows("later,later,later"); s.worker.Text(builtin.VolumeDir+"/files/rows") != "saved" {
		t.Error("it is not on the worker")
	}
}

func TestOnlyItsRolloutPlacesWhatThatHolds(t *testing.T) {
	for _, ends := range []bool{true, false} {
		s := newSite(t)
		source, b := s.backUp(false)
		s.setRows("later")
		// The version that has changed the data still has a pod, since the older one is not ready.
		owned := func(name, kind, owner, revision string) metav1.ObjectMeta {
			return metav1.ObjectMeta{
				Name: name, Annotations: map[string]string{revisionAnnotation: revision},
				OwnerReferences: []metav1.OwnerReference{{Kind: kind, Name: owner, Controller: new(true)}},
			}
		}
		const apps = "/apis/apps/v1/namespaces/shop/"
		s.Cluster.Put(apps+"deployments/app", appsv1.Deployment{ObjectMeta: owned("app", "", "", "3")})
		for _, revision := range []string{"2", "3"} {
			s.Cluster.Put(apps+"replicasets/app"+revision, appsv1.ReplicaSet{ObjectMeta: owned("app"+revision, "Deployment", "app", revision)})
			s.addPod(owned("pod"+revision, "ReplicaSet", "app"+revision, ""), "data")
		}
		s.Must(errors.Join(s.unpack(source, b, func(v *state.RestoringVolume) { v.Held = true }), state.RolloutFile.Write(s.Machine, &state.Rollout{})))
		s.watchOnce()
		s.wantRows("later,later,later")
		if ends {
			s.Must(state.RolloutFile.Remove(s.Machine))
			s.watchOnce()
			s.wantRows("later,later,later")
		} else {
			s.Must(FinishHeld(t.Context(), s.Machine))
			s.wantRows("saved,saved,saved")
		}
		if s.wantTidy(); s.Cluster.Get(apps+"replicasets/app2", nil) != ends || (s.uidOf("pod3") != "") != ends || !s.Cluster.Get(apps+"replicasets/app3", nil) {
			t.Errorf("with ends %t, there are %q", ends, s.Cluster.Paths())
		}
	}
}

func TestABackupSaysWhyItLacksAVolume(t *testing.T) {
	for message, arrange := range map[string]func(*site){
		"shop/data, shop/log: node2 does not answer": func(s *site) { s.Cluster.ErrorStatuses[workerHealth] = http.StatusServiceUnavailable },
		"the cluster has no node node2":              func(s *site) { s.Cluster.ErrorStatuses[workerHealth] = http.StatusNotFound },
		"upgrade it":                                 func(s *site) { s.features = []string{feature.Members} },
		"shop/log: its folder is missing on node2":   func(s *site) { s.worker.Delete(builtin.VolumeDir + "/log") },
		"the API server did not list them":           func(s *site) { s.Cluster.ErrorStatuses["/api/v1/persistentvolumes"] = http.StatusInternalServerError },
	} {
		s := newSite(t)
		arrange(s)
		if _, b := s.backUp(false); len(b.LeftOut) != 1 || !strings.Contains(b.LeftOut[0], message) {
			t.Errorf("want %q, got %q", message, b.LeftOut)
		}
		s.wantTidy()
	}
}

func TestAPodIsPausedOnceForAllOfItsVolumesIfAsked(t *testing.T) {
	for _, c := range []struct {
		flag       bool
		claim, pod string
		want       int
	}{{false, "", "", 0}, {true, "", "", 1}, {false, "true", "", 1}, {false, "", "true", 1}, {true, "", "false", 0}, {false, "true", "false", 1}} {
		s := newSite(t)
		wish := func(value string) map[string]string { return map[string]string{backup.PauseAnnotation: value} }
		s.addPod(metav1.ObjectMeta{Name: "db", Annotations: wish(c.pod)}, "data", "log")
		s.Cluster.Put("/api/v1/namespaces/shop/persistentvolumeclaims/log", corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Annotations: wish(c.claim)}})
		s.worker.Write("/sys/fs/cgroup/cgroup.controllers", "")
		s.worker.Write(dbFreezer+"/cgroup.events", "frozen 1\n")
		guards := 0
		s.worker.Installed["systemd-run"] = func(machine.Command) (string, error) {
			if guards++; s.worker.Text(dbFreezer+"/cgroup.freeze") == "1\n" {
				t.Error("the pod was paused before its guard ran")
			}
			return "", nil
		}
		s.backUp(c.flag)
		if now := s.worker.Text(dbFreezer + "/cgroup.freeze"); guards != c.want || now != strings.Repeat("0\n", c.want) {
			t.Errorf("%+v: %d pauses, and the freezer has %q", c, guards, now)
		}
	}
}

func TestTheGuardResumesThePodsThatAreLeft(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/left", []byte("1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	said, err := exec.Command("sh", "-c", guardScript, "guard", dir+"/no-beat", "0", dir+"/gone/cgroup.freeze", dir+"/left").CombinedOutput()
	if now, _ := os.ReadFile(dir + "/left"); err != nil || string(now) != "0\n" {
		t.Errorf("%v: %s, and the freezer has %q", err, said, now)
	}
}

func TestANodeServesOnlyItsVolumes(t *testing.T) {
	for input, message := range map[string]string{
		"": "takes their request", `{"op":"other"}` + "\n": "takes their request",
		fmt.Sprintf(`{"op":"send","folders":[{"path":%q}]}`+"\n", builtin.VolumeDir+"/../backups"): "no volume of the built-in storage",
	} {
		if err := Serve(t.Context(), fakenode.New(t).Machine, strings.NewReader(input), io.Discard); !strings.Contains(cmp.Or(err, io.EOF).Error(), message) {
			t.Errorf("%q: %v", input, err)
		}
	}
}
