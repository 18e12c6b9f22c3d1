package rollout

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/state"
)

func TestControlPlanesGoFirstAndTheirLeaderLast(t *testing.T) {
	for leader, planes := range map[uint64]string{1: "cp2, install cp3, install cp1", 2: "cp1, install cp3, install cp2"} {
		w := newWorld(t, base, "cp1", "cp2", "cp3", "b", "a")
		w.Cluster.Etcd.Leader = leader
		must(t, w.rollOut(t.Context()))
		w.wantEvents("backup, install " + planes + ", install a, install b")
		w.wantTidy()
		if !strings.Contains(w.Said(), "  b: switching\n  b: half a line\nevery node runs "+patch) {
			t.Error(w.Said())
		}
		must(t, w.rollOut(t.Context()))
		w.wantEvents("")
		w.wantTidy()
	}
}

func TestAnotherBuildWithTheSameTagIsInstalled(t *testing.T) {
	w := newWorld(t, patch, "cp1", "a")
	w.Write(state.RolloutDir+"/before-"+patch+".backup", "")
	w.Write(state.RolloutDir+"/before-"+base+".backup", "")
	must(t, w.rollOut(t.Context()))
	w.wantEvents("backup, install cp1, install a")
	if backups := w.Glob(state.RolloutDir + "/*"); len(backups) != 1 {
		t.Errorf("the backups are %q", backups)
	}
}

func TestItStopsAtANodeThatGoesBackAndResumes(t *testing.T) {
	w := newWorld(t, base, "cp1", "a", "b")
	w.hosts["a"].broken = true
	wantError(t, w.rollOut(t.Context()), "stopped at a, with 1 of 3 nodes on "+patch)
	w.wantEvents("backup, install cp1, install a")
	w.wantTidy()
	if !strings.Contains(w.Said(), "a: the node is back") {
		t.Error(w.Said())
	}
	w.request.Skip = []string{"a"}
	must(t, w.rollOut(t.Context()))
	w.wantEvents("install b")
}

func TestANewMinorVersionDrains(t *testing.T) {
	w := newWorld(t, older, "cp1", "a", "b")
	w.edit("b", func(node *corev1.Node) { node.Spec.Unschedulable = true })
	w.hosts["a"].pinned = true
	wantError(t, w.rollOut(t.Context()), "it was not drained")
	w.wantEvents("backup, drain cp1, install cp1, drain a")
	if w.node("a").Spec.Unschedulable || strings.Count(w.Said(), "a: budget\n") != 1 {
		t.Errorf("%+v\n%s", w.node("a").Spec, w.Said())
	}
	w.hosts["a"].pinned = false
	must(t, w.rollOut(t.Context()))
	w.wantEvents("drain a, install a, drain b, install b")
	if !w.node("b").Spec.Unschedulable {
		t.Error("the operator's cordon was lifted")
	}

	alone := newWorld(t, older, "cp1")
	must(t, alone.rollOut(t.Context()))
	alone.wantEvents("backup, install cp1")
}

func TestWhatCouldNotEndWellIsRefusedAtTheStart(t *testing.T) {
	runs := func(name, version string) func(*world) {
		return func(w *world) { w.edit(name, func(n *corev1.Node) { n.Status.NodeInfo.KubeletVersion = version }) }
	}
	skipping := func(name, version string) func(*world) {
		return func(w *world) { runs(name, version)(w); w.request.Skip = []string{name} }
	}
	becomes := func(node state.Node) func(*world) { return func(w *world) { must(t, node.Write(w.Machine)) } }
	for want, spoil := range map[string]func(*world){
		"skips a minor version":            runs("a", "v1.35.4"),
		"does not go back a minor version": runs("cp2", "v1.38.0"),
		"a reports no version":             runs("a", ""),
		"cp2 runs v1.36.3, and cannot be":  skipping("cp2", older),
		"more than 3 minor versions older": skipping("a", "v1.33.0"),
		"a: the host has containerd 1.7.24": func(w *world) {
			w.next = "v1.38.0"
			w.edit("a", func(n *corev1.Node) { n.Status.NodeInfo.ContainerRuntimeVersion = "containerd://1.7.24" })
		},
		`--skip names "b"`:              func(w *world) { w.request.Skip = []string{"b"} },
		"hyperkube-linux-s390x.tar.zst": func(w *world) { w.edit("a", func(n *corev1.Node) { n.Status.NodeInfo.Architecture = "s390x" }) },
		"a is not Ready":                func(w *world) { w.edit("a", func(n *corev1.Node) { n.Status.Conditions = nil }) },
		"etcd on cp3 does not answer":   func(w *world) { w.Cluster.Etcd.Down = []uint64{3} },
		"cp3 is still joining":          func(w *world) { w.Cluster.Etcd.Members[2].Learner = true },
		"free some space":               func(w *world) { w.Free[state.Dir] = 1 << 20 },
		"this node is a worker":         becomes(state.Node{}),
		"kubeadm manages this cluster":  becomes(state.Node{ControlPlane: true, Mode: kubeenv.Kubeadm}),
	} {
		w := newWorld(t, base, "cp1", "cp2", "cp3", "a")
		spoil(w)
		wantError(t, w.rollOut(t.Context()), want)
		w.wantEvents("")
		w.wantTidy()
	}
}

func TestAMemberThatFailsMeanwhileStopsIt(t *testing.T) {
	w := newWorld(t, older, "cp1", "cp2", "cp3")
	w.before = func() error {
		if slices.Contains(w.events, "drain cp3") {
			w.Cluster.Etcd.Down = []uint64{2}
		}
		return nil
	}
	wantError(t, w.rollOut(t.Context()), "etcd on cp2 does not answer")
	w.wantEvents("backup, drain cp2, install cp2, drain cp3")
	w.wantTidy()
}

func TestABundleDoesNotFillANodesDisk(t *testing.T) {
	w := newWorld(t, older, "cp1", "a")
	w.hosts["a"].free = 1 << 20
	wantError(t, w.rollOut(t.Context()), "has 1 MiB free")
	w.wantEvents("backup, drain cp1, install cp1")
}

func TestOnlyOneRunsAtATime(t *testing.T) {
	w := newWorld(t, base, "cp1", "cp2")
	w.api.PutAt(leasePath, coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{HolderIdentity: new("cp2")}})
	for range 2 {
		wantError(t, w.rollOut(t.Context()), "a rollout from cp2 is under way")
	}
	one := w.source(w.verified(patch))
	must(t, Start(t.Context(), w.Machine, w.request, one))
	wantError(t, Start(t.Context(), w.Machine, w.request, one), "a rollout is under way")
	w.wantEvents("")
}

func TestTheCommandFollowsItsUnit(t *testing.T) {
	w := newWorld(t, base, "cp1")
	for end, want := range map[jobState]string{"running": "goes on without this terminal", failed: "the rollout failed", succeeded: ""} {
		ctx, cancel := context.WithCancel(t.Context())
		unit := &fakeJob{state: "running", log: "progress\n"}
		w.hosts["cp1"].jobs[rolloutUnit+".service"], w.Notes = unit, nil
		w.before = func() error {
			if unit.looks == 2 {
				if unit.state = end; end.runs() {
					cancel()
				}
			}
			return nil
		}
		if err := Follow(ctx, w.Machine); want != "" {
			wantError(t, err, want)
		} else {
			must(t, err)
		}
		if cancel(); w.Said() != "progress" {
			t.Error(w.Said())
		}
	}
}

// Each call in turn fails once, is the last before a signal, or is the last before a kill.
func TestWhereverItIsCutShortRunningItAgainEndsTheSame(t *testing.T) {
	for _, fault := range []string{"blip", "signal", "kill"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			for at := 1; !t.Failed(); at++ {
				w := newWorld(t, older, "cp1", "a")
				ctx, cancel := context.WithCancel(t.Context())
				w.before = func() error {
					if w.calls == at && fault != "blip" {
						cancel()
					}
					if w.calls > at && fault == "kill" {
						w.Pass(patience)
					}
					if w.calls == at || w.calls > at && fault == "kill" {
						return errors.New("connection refused")
					}
					return nil
				}
				first := w.rollOut(ctx)
				events := w.events
				if cancel(); w.calls < at {
					return
				}
				w.before = func() error { return nil }
				delete(w.hosts["cp1"].jobs, rolloutUnit+".service")
				must(t, w.rollOut(t.Context()))
				w.events = slices.DeleteFunc(append(events, w.events...), func(e string) bool { return !strings.HasPrefix(e, "install") })
				w.wantEvents("install cp1, install a")
				if w.wantTidy(); t.Failed() {
					t.Logf("call %d ended the first run with: %v", at, first)
				}
			}
		})
	}
}

func TestAPodThatCannotRunIsExplained(t *testing.T) {
	w := newWorld(t, base, "cp1", "a")
	w.podStatus = corev1.PodStatus{Phase: corev1.PodFailed, ContainerStatuses: []corev1.ContainerStatus{{
		State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: "no chroot in $PATH"}},
	}}}
	wantError(t, w.rollOut(t.Context()), "no chroot in $PATH")
	w.wantTidy()
}
