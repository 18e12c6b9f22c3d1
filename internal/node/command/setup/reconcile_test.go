package setup

import (
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/charts"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakeapi"
	"hyperpack/internal/testkit/treetest"
)

// pending returns the changes that the reconciler would make now, a line each.
func (n *testNode) pending() (text string) {
	n.T.Helper()
	found, err := survey(n.T.Context(), n.Machine)
	n.check(err)
	n.check(found.dryRun(n.T.Context()))
	for _, c := range found.changes {
		text += c.text + "\n"
	}
	return text
}

func (n *testNode) wantNothingPending() {
	n.T.Helper()
	if pending := n.pending(); pending != "" {
		n.T.Errorf("the reconciler would:\n%s", pending)
	}
}

// reconcile runs one pass.
func (n *testNode) reconcile() state.Reconciler {
	n.T.Helper()
	n.check(reconcile(n.T.Context(), n.Machine))
	result, err := state.ReconcilerFile.Read(n.Machine)
	n.check(err)
	return result
}

func (n *testNode) wantRepaired(what any) {
	n.T.Helper()
	if result := n.reconcile(); result.Problem+result.Resting != "" {
		n.T.Errorf("%v: %s%s", what, result.Problem, result.Resting)
	}
}

func (n *testNode) admin() *kube.Client {
	admin, err := kube.FromFile(n.Machine, pki.SuperAdminKubeconfig)
	n.check(err)
	return admin
}

func (n *testNode) systemctl(args ...string) { n.check(n.Units.Do(n.T.Context(), args...)) }

func TestBuiltinsAreNotRemovedWhenBothCopiesOfTheSettingsAreLost(t *testing.T) {
	n := newNode(t)
	n.configure(master)
	n.Delete(state.SettingsFile.Path)
	n.check(n.admin().ConfigMaps(metav1.NamespaceSystem).Remove(t.Context(), "hyperkube"))
	objects := n.Cluster.API.Paths()
	_, err := n.try(master)
	if result := n.reconcile(); err == nil || !strings.Contains(result.Problem, "KUBE_BUILTINS") || !slices.Equal(objects, n.Cluster.API.Paths()) {
		t.Errorf("set-up returned %v, and the reconciler %q", err, result.Problem)
	}
	n.configure(master + "KUBE_BUILTINS: dns\n")
}

func TestAPassWithoutTheAPIIsSoonRepeated(t *testing.T) {
	n := newNode(t)
	n.configure(master)
	if again := n.reconcile().Again; !again.IsZero() {
		t.Errorf("a sound node is looked at again at %s", again)
	}
	n.Cluster.ErrorStatuses["/api/v1/nodes/node1"] = http.StatusForbidden
	if result := n.reconcile(); result.Resting == "" || result.Again.IsZero() || result.Again.Sub(result.Checked) > lookAgain {
		t.Errorf("%q until %s, at %s", result.Resting, result.Again, result.Checked)
	}
}

func TestTheReconcilerNeverJoinsAgain(t *testing.T) {
	_, n, env := newWorker(t)
	n.configure(env)
	instances := n.instances()
	n.Delete(pki.KubeletCertificate)
	if result := n.reconcile(); !strings.Contains(result.Problem, "no valid certificate") || len(n.restartedSince(instances)) > 0 {
		t.Errorf("restarted %q: %+v", n.restartedSince(instances), result)
	}
}

func TestTheReconcilerPutsBackAllOfTheInventory(t *testing.T) {
	for _, mode := range []string{"pods", "units"} {
		for _, role := range []string{"control plane", "worker"} {
			t.Run(mode+" "+role, func(t *testing.T) {
				t.Parallel()
				first, env := newNode(t), master
				n := first
				if role == "worker" {
					first.configure(master)
					n, env = first.worker(t, "node2", "192.0.2.12")
				}
				n.configure(env + "KUBE_MODE: " + mode + "\n")
				n.wantNothingPending()
				inventory, instances, admin := n.reconcile().Inventory, n.instances(), first.admin()
				if len(inventory.Files) < 5 || (len(inventory.Keys) > 3) != (role != "worker") || len(inventory.Units) < 3 || len(inventory.Labels) < 2 ||
					len(inventory.Sysctls) < 3 || (len(inventory.Objects) > 10) != (role != "worker") {
					t.Fatalf("the inventory is %+v", inventory)
				}

				for _, unit := range inventory.Units {
					n.systemctl("disable", unit)
				}
				for _, object := range slices.Backward(inventory.Objects) {
					n.check(admin.Metadata().Resource(object.GroupVersionResource()).Namespace(object.Namespace).
						Delete(t.Context(), object.Name, metav1.DeleteOptions{}))
				}
				name := map[string]string{"control plane": "node1", "worker": "node2"}[role]
				for label := range inventory.Labels {
					n.check(admin.Nodes().Merge(t.Context(), name, `{"metadata":{"labels":{"`+label+`":null}}}`))
				}
				n.wantRepaired("units, objects and labels")
				n.wantNothingPending()
				if diff := cmp.Diff(inventory, n.reconcile().Inventory); diff != "" || len(n.restartedSince(instances)) > 0 {
					t.Errorf("restarted %q, and the inventory went from (-) to (+):\n%s", n.restartedSince(instances), diff)
				}

				settings := n.Text(state.SettingsFile.Path)
				for _, file := range inventory.Files {
					n.Pass(forgetAfter + time.Second)
					n.Delete(file)
					if n.wantRepaired(file); !n.Exists(file) {
						t.Fatalf("%s has not come back", file)
					}
					// As a power cut leaves it. The modes share all but a few files.
					if mode == "pods" && n.Text(file) != "" {
						n.check(os.Truncate(n.Path(file), 0))
						if n.wantRepaired(file); n.Text(file) == "" {
							t.Fatalf("%s stays empty", file)
						}
					}
				}
				if diff := cmp.Diff([]any{inventory, settings}, []any{n.reconcile().Inventory, n.Text(state.SettingsFile.Path)}); diff != "" {
					t.Errorf("the inventory and the settings went from (-) to (+):\n%s", diff)
				}
			})
		}
	}
}

func TestTheReconcilerAppliesNoEditOfTheOperators(t *testing.T) {
	n := newNode(t)
	n.configure(master + "KUBE_MODE: units\n")
	const edited = master + "KUBE_MODE: units\nKUBELET_ARGS: --v=7\n"
	kubelet, _ := component.Find(component.Kubelet)
	instances, flags := n.instances(), n.Text(kubelet.ArgsFile())
	n.Write(component.KubeEnvFile, edited)
	n.Write("/etc/default/kube-scheduler", "DAEMON_ARGS=--v=7\n")
	n.Delete(kubelet.ArgsFile())
	n.wantRepaired("the kubelet's flags")
	if n.Text(kubelet.ArgsFile()) != flags || n.Text(component.KubeEnvFile) != edited || len(n.restartedSince(instances)) > 0 {
		t.Errorf("restarted %q, with the flags %s", n.restartedSince(instances), n.Text(kubelet.ArgsFile()))
	}
	if info, err := os.Stat(n.Path(state.AppliedFile.Path)); err != nil || info.Mode().Perm() != 0o600 || !desired.HasUnappliedEdit(n.Machine) {
		t.Errorf("the applied kube-env: %v, %v", info, err)
	}

	// Nor does it when it finishes an install.
	n.Write(state.InterruptedMark, "")
	cmd := new(cobra.Command)
	cmd.SetContext(cmdutil.WithMachine(t.Context(), n.Machine))
	cmd.SetOut(t.Output())
	cmd.SetErr(t.Output())
	n.check(resumeSetUp(cmd, n.Machine))
	if n.Exists(state.InterruptedMark) || n.Text(kubelet.ArgsFile()) != flags || n.Text(component.KubeEnvFile) != edited {
		t.Errorf("after an interrupted install the flags are %s", n.Text(kubelet.ArgsFile()))
	}
	n.wantRestarts(edited, component.Kubelet)
}

func TestTheReconcilerRests(t *testing.T) {
	lock := func(lock machine.Lock) func(*testNode) {
		return func(n *testNode) {
			held, err := n.TryLock(lock)
			n.check(err)
			n.T.Cleanup(func() { held.Close() })
		}
	}
	for name, c := range map[string]struct {
		do   func(*testNode)
		says string
	}{
		"an install":         {lock(machine.NodeLock), "at work"},
		"a set-up's verdict": {lock(desired.SetupLock), "at work"},
		"a restore":          {func(n *testNode) { n.check(state.RestoringFile.Write(n.Machine, state.Restoring{})) }, "at work"},
		"a stopped kubelet":  {func(n *testNode) { n.systemctl("stop", "kubelet.service") }, "kubelet.service is stopped"},
		"a masked set-up":    {func(n *testNode) { n.Mask(installtree.ConfigureUnit, true) }, "is masked"},
		"a new package":      {func(n *testNode) { n.Unpack(treetest.Release("v1.37.3")) }, "has not set this node up"},
		"an earlier release's set-up": {func(n *testNode) {
			n.check(state.UpdateNode(n.Machine, func(node *state.Node) { node.Binary = "" }))
		}, "has not set this node up"},
		"a rollout": {func(n *testNode) {
			_, err := n.admin().Leases(metav1.NamespaceSystem).Create(n.T.Context(), &coordinationv1.Lease{
				ObjectMeta: metav1.ObjectMeta{Name: charts.RolloutLease},
				Spec:       coordinationv1.LeaseSpec{AcquireTime: new(metav1.NewMicroTime(n.Clock.Now()))},
			}, metav1.CreateOptions{})
			n.check(err)
		}, "rollout"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNode(t)
			n.configure(master)
			n.Delete(manifestOf(component.Scheduler))
			c.do(n)
			if result := n.reconcile(); !strings.Contains(result.Resting, c.says) || result.Again.IsZero() || n.Exists(manifestOf(component.Scheduler)) {
				t.Errorf("%+v", result)
			}
		})
	}
}

func TestTheReconcilerLeavesAStoppedUnitAndMakesNoNewCA(t *testing.T) {
	n := newNode(t)
	n.configure(master + "KUBE_MODE: units\n")
	n.systemctl("stop", "kube-proxy.service", installtree.BackupTimer)
	n.wantNothingPending()

	for _, file := range n.Glob(component.PKIDir + "/etcd/*") {
		n.Delete(file)
	}
	if result := n.reconcile(); !strings.Contains(result.Problem, "etcd/ca") || n.Exists(component.PKIDir+"/etcd/ca.crt") {
		t.Errorf("%+v", result)
	}
}

func TestARepairThatDoesNotHelpIsShownAndBacksOff(t *testing.T) {
	n := newNode(t)
	n.configure(master)
	n.systemctl("disable", installtree.ImagesUnit)
	// systemd cannot enable a unit that has no file.
	unit := "/" + installtree.UnitDir + "/" + installtree.ImagesUnit
	text := n.Text(unit)
	n.Delete(unit)
	var pauses []time.Duration
	for range 8 {
		n.reconcile()
		calls, result := len(n.Changes), n.reconcile()
		if len(n.Changes) != calls || !strings.Contains(result.Problem, "enable "+installtree.ImagesUnit) || !strings.Contains(result.Problem, "missing") {
			t.Fatalf("after %q: %+v", n.Changes[calls:], result)
		}
		pauses = append(pauses, result.Again.Sub(n.Clock.Now()))
		n.Pass(pauses[len(pauses)-1])
	}
	if pauses[0] != firstPause || pauses[1] != 2*firstPause || pauses[7] != longestPause || !slices.IsSorted(pauses) {
		t.Error(pauses)
	}
	n.Write(unit, text)
	n.wantRepaired("the unit")
}

func TestARepairThatKeepsBeingUndoneSlowsDownAndHoldsUpNoOther(t *testing.T) {
	n := newNode(t)
	n.configure(master)
	scheduler, manager := manifestOf(component.Scheduler), manifestOf(component.ControllerManager)
	for range freeRepairs {
		n.Delete(scheduler)
		n.wantRepaired(scheduler)
	}
	n.Delete(scheduler)
	if result := n.reconcile(); n.Exists(scheduler) || !strings.Contains(result.Problem, "keeps undoing") {
		t.Errorf("%+v", result)
	}
	n.Delete(manager)
	if n.reconcile(); !n.Exists(manager) {
		t.Error("another file waits too")
	}
}

func TestARepairDoesNotLabelANodeThatSetUpHasNotPassed(t *testing.T) {
	n := newNode(t)
	n.Crashes[component.Scheduler] = "bad flag"
	if _, err := n.try(master); err == nil {
		t.Fatal("set-up passed")
	}
	clear(n.Crashes)
	if labels := n.reconcile().Inventory.Labels; len(labels) == 0 || labels[kube.ReleaseLabel] != "" {
		t.Error(slices.Sorted(maps.Keys(labels)))
	}
}

func TestControlPlanesTakeTurnsToRestart(t *testing.T) {
	names := []string{"a", "b", "c"}
	for second := 0; second < 400; second += 5 {
		now := time.Unix(1e9+int64(second), 0)
		var going []string
		for _, name := range names {
			d := drift{Setup: &Setup{want: &want{Node: &state.Node{Name: name}}}, controlPlanes: names, restarts: true}
			turn := d.turn(now)
			if !turn.After(now) {
				going = append(going, name)
			} else if turn.Sub(now) > 3*time.Minute || d.turn(turn).After(turn) {
				t.Errorf("at %d s, %s is told to wait %s", second, name, turn.Sub(now))
			}
		}
		if len(going) > 1 {
			t.Errorf("at %d s, %q restart together", second, going)
		}
	}
}

func TestDifferentLossesThatRestartOneServerAreNotHeldBack(t *testing.T) {
	n := newNode(t)
	n.configure(master)
	for _, name := range []string{"apiserver", "apiserver-kubelet-client", "apiserver-etcd-client", "front-proxy-client"} {
		for _, file := range []string{name + ".key", name + ".crt"} {
			n.Delete(component.PKIDir + "/" + file)
			n.wantRepaired(file)
		}
	}
	for text := range n.reconcile().Repairs {
		if strings.HasPrefix(text, "record ") || strings.HasPrefix(text, "restart ") {
			t.Errorf("%q has a history", text)
		}
	}
}

func TestDifferentLostObjectsAreNotHeldBack(t *testing.T) {
	n := newNode(t)
	n.configure(master)
	objects := n.reconcile().Inventory.Objects
	for _, object := range objects[:2*freeRepairs+2] {
		n.check(n.admin().Metadata().Resource(object.GroupVersionResource()).Namespace(object.Namespace).
			Delete(t.Context(), object.Name, metav1.DeleteOptions{}))
		n.wantRepaired(object)
	}
	for text := range n.reconcile().Repairs {
		if !strings.HasPrefix(text, "restore ") {
			t.Errorf("%q has a history", text)
		}
	}
}

func TestPodsWithTheTokenOfADeletedServiceAccountAreReplaced(t *testing.T) {
	n := newNode(t)
	now := n.Clock.Now()
	n.Cluster.API.Now = func() time.Time { return now }
	n.configure(master)
	objects := n.reconcile().Inventory.Objects
	account := objects[slices.IndexFunc(objects, func(o state.ObjectName) bool { return o.Resource == "serviceaccounts" })]
	addPod := func(name, owner, account string, token *corev1.ServiceAccountTokenProjection) *corev1.Pod {
		pod := fakeapi.Pod(metav1.NamespaceSystem, name, "node1")
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: owner, Name: "x", UID: "x", Controller: new(true)}}
		pod.Spec.ServiceAccountName = account
		pod.Spec.Volumes = []corev1.Volume{{Name: "token", VolumeSource: corev1.VolumeSource{
			Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{{ServiceAccountToken: token}}},
		}}}
		n.Cluster.API.Put(pod)
		return pod
	}
	token := &corev1.ServiceAccountTokenProjection{Path: "token"}
	dead := addPod("dead", "ReplicaSet", account.Name, token)
	kept := []*corev1.Pod{
		addPod("job", "Job", account.Name, token), addPod("other", "ReplicaSet", "other", token), addPod("tokenless", "DaemonSet", account.Name, nil),
	}
	n.wantNothingPending()

	n.Pass(time.Minute)
	now = n.Clock.Now()
	n.check(n.admin().Metadata().Resource(account.GroupVersionResource()).Namespace(account.Namespace).
		Delete(t.Context(), account.Name, metav1.DeleteOptions{}))
	n.wantRepaired(account)
	kept = append(kept, addPod("new", "ReplicaSet", account.Name, token))
	if n.wantRepaired("the pods"); n.Cluster.API.Get(dead) {
		t.Error("the pod keeps its dead token")
	}
	for _, pod := range kept {
		if !n.Cluster.API.Get(pod) {
			t.Errorf("the pod %s was deleted", pod.Name)
		}
	}
	n.wantNothingPending()
}
