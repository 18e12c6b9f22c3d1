package charts

import (
	"bytes"
	"context"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/formattest"
)

// running returns a control plane that runs version 1 of these charts.
func running(t *testing.T, charts ...string) *plane {
	p := newPlane(t)
	p.install("1", charts...)
	p.Must(Apply(t.Context(), p.Machine, p.request(Installer)))
	return p
}

func TestChartsGoInOrderAndOnlyWhenTheyAreNew(t *testing.T) {
	p := newPlane(t)
	p.apply(Operator, "", "")
	if s := p.wantStatus(); s.Detail != "" {
		t.Errorf("with no charts: %+v", s)
	}
	p.install("1", "db=crd", "app=one")
	if !Due(t.Context(), p.Machine, p.request(Boot)) {
		t.Error("nothing is due")
	}
	start := p.Clock.Now()
	p.apply(Installer, "", "kubectl apply, kubectl wait, install db, install app")
	if waited := p.Clock.Now().Sub(start); waited < steadyTime {
		t.Errorf("the verdict came after %s", waited)
	}
	for caller := Monitor; caller <= Rollout; caller++ {
		p.apply(caller, "", "")
	}
	p.install("2", "app=two")
	p.apply(Installer, "", "upgrade app")
	p.wantStatus("Detail:acme 2 Problem: ", "the chart db has left the release")
	releases, err := Releases(t.Context(), p.Machine)
	if err != nil || len(releases) != 2 || !slices.Contains(releases[1].Objects, Ref{"apps/v1", "StatefulSet", "db", "db"}) {
		t.Errorf("got %+v, %v", releases, err)
	}

	p.api.Delete(&appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "app", Name: "app"}})
	p.wantStatus("StatefulSet app/app is not ready: it does not exist", "hyperkube node configure")
	p.apply(Operator, "", "upgrade app")
}

func TestAFailedVersionTakesEveryChartBackAndIsNotTriedAgainUnasked(t *testing.T) {
	p := running(t, "db=one", "app=one")
	p.install("2", "db=two", "cache=new", "app=crash")
	const calls = "upgrade db, install cache, upgrade app, rollback app, uninstall cache, rollback db"
	p.apply(Installer, "Its log ends:\n    starting\n    fatal: crash-word is wrong\nacme 1 is running again", calls)
	if !p.api.Get(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "cache", Name: "generated"}}) {
		t.Error("the Secret of the chart that was uninstalled is gone")
	}
	p.apply(Monitor, "", "")
	p.apply(Boot, "", "")
	p.wantStatus("Detail:acme 1 Problem: ", "acme 1 runs as before, since acme 2 failed")
	p.apply(Rollout, "acme 2 failed", calls)

	p.install("1", "db=one", "app=one")
	p.apply(Installer, "", "")
	if s := p.wantStatus("acme 1, since acme 2 failed"); len(s.Warnings) > 0 {
		t.Error(s.Warnings)
	}
}

func TestAFailingRollbackHookDoesNotKeepTheOldVersionFromServing(t *testing.T) {
	p := running(t, "app=one")
	p.install("2", "app=crash")
	p.failHooks = true
	p.apply(Installer, "acme 1 is running again", "upgrade app, rollback app, rollback app")
	p.wantHistory("superseded superseded deployed")
}

func TestAFailedRollbackIsTriedAgainFromTheFailedVersion(t *testing.T) {
	wantLeft := func(p *plane, want ...int) {
		p.T.Helper()
		if !slices.Equal(p.left, want) {
			p.T.Errorf("the rollbacks started from the revisions %v, want %v", p.left, want)
		}
	}
	t.Run("at once", func(t *testing.T) {
		p := running(t, "app=one")
		p.install("2", "app=crash")
		p.failRollbacks = 1
		p.apply(Installer, "acme 1 is running again", "upgrade app, rollback app, rollback app")
		wantLeft(p, 2, 2)
	})
	t.Run("in a later run", func(t *testing.T) {
		p := running(t, "app=one")
		p.install("2", "app=crash")
		p.failRollbacks = 1
		p.Installed["hyperkube"] = func(c machine.Command) (string, error) {
			if c.Args[2] == "rollback" {
				defer p.cut()
			}
			return p.helm(c)
		}
		p.apply(Installer, "not finished", "upgrade app, rollback app")
		p.Must(Undo(t.Context(), p.Machine, patience))
		wantLeft(p, 2, 2)
	})
	for name, fail := range map[string]func(*plane){
		"a downgrade that fails to apply is taken back": func(p *plane) { p.failRollbacks = 1 },
		"a downgrade that is cut short is taken back":   func(p *plane) { p.cutAt = "rollback" },
	} {
		t.Run(name, func(t *testing.T) {
			p := running(t, "app=one")
			p.install("2", "app=two")
			p.apply(Installer, "", "upgrade app")
			p.install("1", "app=one")
			fail(p)
			var ctx context.Context
			ctx, p.cut = context.WithCancel(t.Context())
			if Apply(ctx, p.Machine, p.request(Installer)) == nil {
				t.Error("it did not fail")
			}
			p.Must(Undo(t.Context(), p.Machine, patience))
			wantLeft(p, 2, 3)
		})
	}
}

func TestAfterFailedRollbacksTheLastGoodRevisionIsTheOneToGoBackTo(t *testing.T) {
	stuck := func(t *testing.T) *plane {
		p := running(t, "app=one")
		p.install("2", "app=crash")
		p.failRollbacks = 2
		p.apply(Installer, "a webhook is down", "upgrade app, rollback app, rollback app")
		p.wantStatus("the chart app has failed to go back to acme 1")
		p.apply(Monitor, "", "")
		return p
	}
	wantGood := func(p *plane) {
		p.T.Helper()
		all := p.revisions("app")
		if last := all[len(all)-1].Info; last.Status != deployed || last.Description != "Rollback to 1" {
			p.T.Errorf("the last revision is %+v", last)
		}
		p.apply(Monitor, "", "")
		if s := p.wantStatus("Problem: "); strings.Contains(strings.Join(s.Warnings, ""), "failed to go back") {
			p.T.Error(s.Warnings)
		}
	}
	t.Run("when the next version fails too", func(t *testing.T) {
		p := stuck(t)
		p.install("3", "app=crash-again")
		p.apply(Installer, "acme 1 is running again", "upgrade app, rollback app")
		wantGood(p)
	})
	t.Run("when the node is back on the good version", func(t *testing.T) {
		p := stuck(t)
		p.install("1", "app=one")
		p.apply(Monitor, "", "rollback app")
		wantGood(p)
	})
	t.Run("when that fails again, the monitor does not keep trying", func(t *testing.T) {
		p := stuck(t)
		p.install("1", "app=one")
		p.failRollbacks = 3
		p.apply(Monitor, "a webhook is down", "rollback app, rollback app, rollback app")
		p.apply(Monitor, "", "")
		p.apply(Operator, "", "rollback app")
		wantGood(p)
	})
	t.Run("from a later version that worked", func(t *testing.T) {
		p := stuck(t)
		p.install("3", "app=three")
		p.apply(Installer, "", "upgrade app")
		p.install("1", "app=one")
		p.apply(Installer, "", "rollback app")
		wantGood(p)
	})
}

func TestAFailedUpgradeThatHelmCallsSupersededIsNotInstalled(t *testing.T) {
	h := history{{number: 1, status: deployed}, {number: 2, status: superseded}, {number: 3, status: failed}}
	if got := h.installed(); got != 1 {
		t.Errorf("got the revision %d", got)
	}
}

func TestAPowerCutLeavesNothingPending(t *testing.T) {
	t.Run("in a first install", func(t *testing.T) {
		p := newPlane(t)
		p.install("1", "app=one")
		p.cutAt = "install"
		p.apply(Installer, "interrupted", "install app")
		p.wantStatus("node1 is applying acme 1")
		p.apply(Boot, "", "install app")
		p.wantHistory("failed deployed")
	})
	t.Run("in a first install, after which the node has no Helm", func(t *testing.T) {
		p := newPlane(t)
		p.install("1", "app=one")
		p.cutAt = "install"
		p.apply(Installer, "interrupted", "install app")
		p.install("0")
		p.apply(Boot, "", "")
		p.wantHistory("failed")
	})
	t.Run("in an upgrade, of a node that stays down", func(t *testing.T) {
		p := running(t, "app=one")
		other := p.peer(t, "node2")
		other.install("1", "app=one")
		p.install("2", "app=two")
		p.cutAt = "upgrade"
		p.apply(Installer, "interrupted", "upgrade app")
		other.apply(Boot, "", "")
		start := other.Clock.Now()
		other.apply(Monitor, "", "rollback app")
		if waited := other.Clock.Now().Sub(start); waited < takeOverAfter {
			t.Errorf("it took over after %s", waited)
		}
		p.wantHistory("superseded failed deployed")
	})
	t.Run("on the way back", func(t *testing.T) {
		p := running(t, "app=one")
		p.install("2", "app=crash")
		p.cutAt = "rollback"
		p.apply(Installer, "not finished", "upgrade app, rollback app")
		p.Must(Undo(t.Context(), p.Machine, patience))
		p.wantHistory("superseded superseded deployed")
		p.apply(Boot, "", "")
	})
}

func TestValuesOutliveGoingBack(t *testing.T) {
	p := newPlane(t)
	p.install("1", "db=one", "app=one")
	p.apply(Installer, "", "install db, install app", "app=word: first")
	p.install("2", "db=two", "app=two")
	p.apply(Installer, "", "upgrade db, upgrade app", "app=word: second")
	p.apply(Operator, "fatal: [value of word] is wrong", "upgrade app, rollback app", "app=word: crash-word")
	p.apply(Monitor, "", "")
	p.apply(Operator, "", "", "app=# The same\nword: second")

	p.install("1", "db=one", "app=one")
	p.apply(Installer, "", "rollback db, upgrade app")
	if all := p.revisions("app"); string(all[len(all)-1].Config) != `{"word":"second"}` {
		t.Errorf("it runs with %s", all[len(all)-1].Config)
	}
	if got := Hider(t.Context(), p.Machine)("first second"); got != "[value of word] [value of word]" {
		t.Error(got)
	}
	// Going forward again runs the upgrade's hooks.
	p.install("2", "db=two", "app=two")
	p.apply(Installer, "", "upgrade db, upgrade app")
}

func TestCheck(t *testing.T) {
	p := newPlane(t)
	p.install("1", "app=strict")
	check := func(newCluster bool, want string, given ...string) {
		t.Helper()
		request := p.request(Operator, given...)
		err := Check(t.Context(), p.Machine, request.Slot, request.Values, newCluster)
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "xyz")) {
			t.Errorf("%q: got %v, want %q", given, err, want)
		}
	}
	check(true, "--values app=FILE")
	check(true, "'/word': the value does not match pattern", "app=word: xyz")
	check(true, `no chart "ap"`, "ap=word: long")
	check(true, "StatefulSet app needs the image [value of image]", "app={word: long, image: example.com/xyz:1}")
	p.Images["example.com/xyz:1"] = "sha256:1"
	check(true, "", "app={word: long, image: example.com/xyz:1}")

	// The cluster's values count on a control plane that has no file.
	p.apply(Installer, "", "install app", "app=word: long")
	other := p.peer(t, "node2")
	other.install("2", "app=strict", "db=one")
	p.Must(Check(t.Context(), other.Machine, other.request(Installer).Slot, nil, false))

	// A bad edit holds up no fix to the node, and is named.
	p.Write(values.File("app"), "word: xyz")
	check(false, "")
	p.apply(Installer, "", "")
	p.wantStatus("Problem: ", "acme 1 runs as before, since the chart app refuses its values")
	p.apply(Operator, "refuses its values", "")
	p.install("2", "app=strict", "db=one")
	check(false, "refuses its values")
}

func TestABrokenProductHoldsUpNoBootAndNoFix(t *testing.T) {
	p := running(t, "db=one", "app=one")
	p.runPod("app", true)
	p.wantStatus("StatefulSet app/app is not ready", "fatal:", "kubectl -n app describe statefulset")
	p.apply(Boot, "", "")
	p.apply(Operator, "acme 1 does not work", "")
	p.install("2", "db=two", "app=one")
	p.apply(Installer, "", "upgrade db")
}

func TestAFirstInstallThatGetsThereLateIsTakenUp(t *testing.T) {
	p := newPlane(t)
	p.install("1", "app=crash")
	p.apply(Boot, "no earlier version", "install app")
	p.wantStatus("Problem:acme 1 failed")
	p.apply(Boot, "", "")
	for range firstInstallTries - 1 {
		p.runPod("app", false)
		p.apply(Monitor, "acme 1 failed", "upgrade app")
	}
	p.runPod("app", false)
	p.apply(Monitor, "", "")
}

func TestTheChartsWaitForARolloutAndForOtherNodes(t *testing.T) {
	p := running(t, "app=one")
	other := p.peer(t, "node2")
	old := other.install("1", "app=one")
	node := func(name string, release *releaseinfo.Release, controlPlane bool, ready corev1.ConditionStatus) {
		n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{NodeAnnotation: AnnotationFor(release)}}}
		if n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}; controlPlane {
			n.Labels = map[string]string{kube.ControlPlaneLabel: ""}
		}
		p.api.Put(n)
	}
	next := p.install("2", "app=two")
	node("node1", next, true, "True")
	node("node2", old, true, "False")
	node("worker", old, false, "True")
	node("down", old, false, "False")
	p.apply(Installer, "", "")
	p.wantStatus("install it on node2, worker,")

	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: RolloutLease}}
	p.api.Put(lease)
	node("worker", next, false, "True")
	node("node2", next, true, "True")
	if p.apply(Operator, "", ""); !Held(t.Context(), p.Machine) {
		t.Error("the charts are not held")
	}
	p.apply(Rollout, "", "upgrade app")
	p.api.Delete(lease)

	// A control plane that was skipped does not take the cluster back.
	other.apply(Operator, "", "")
	other.apply(Monitor, "", "")

	// Nor do the nodes take it forward again, once a rollout has taken only the charts back.
	back := other.request(Rollout)
	back.InUse = next
	p.Must(Apply(t.Context(), p.Machine, back))
	p.apply(Operator, "", "")
	p.wantStatus("taken back to acme 1")
	p.apply(Rollout, "", "upgrade app")
}

func TestTheMonitorAppliesAnEditOnceSetUpIsDone(t *testing.T) {
	p := running(t, "app=one")
	w := watcher{m: p.Machine}
	sync := func(want string) {
		t.Helper()
		p.calls = nil
		for range 2 {
			_, err := w.sync(t.Context())
			p.Must(err)
		}
		if got := strings.Join(p.calls, ", "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	p.Must(state.Outcome{Phase: state.Running}.Publish(p.Machine, "v1"))
	p.Write(values.File("app"), "word: edited")
	sync("")
	p.Pass(setUpsTurn)
	sync("upgrade app")
	p.Write(values.File("app"), "word: [")
	p.Write(values.File("ap"), "word: lost")
	sync("")
	p.wantStatus("app.yaml: line 1: it is not valid YAML", "ap.yaml has no effect")
}

func TestFormat1(t *testing.T) {
	p := newPlane(t)
	stored, err := os.ReadFile("testdata/format1.json")
	p.Must(err)
	read := func(data string) (r *record, err error) {
		p.api.Put(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "hyperkube-product"},
			Data: map[string][]byte{"product.json": []byte(data)}})
		err = withCluster(p.Machine, func(c *cluster) (err error) { r, err = c.readRecord(t.Context()); return err })
		return r, err
	}
	r, err := read(string(stored))
	p.Must(err)
	formattest.ReadWhole(t, stored, r)
	for data, want := range map[string]string{`{"format":2}`: "has format 2", "{": "is damaged"} {
		if _, err := read(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", data, err)
		}
	}
}

func TestDataIsRestoredAfterEveryChartAndBeforeTheVerdict(t *testing.T) {
	p := running(t, "db=two", "app=two")
	// The older database does not run on the later data, and no hook may meet that.
	p.install("0", "db=crash", "app=one")
	p.calls = nil
	p.Installed["hyperkube"] = func(c machine.Command) (string, error) {
		if c.Args[2] != "template" && c.Args[2] != "show" && !slices.Contains(c.Args, "--no-hooks") {
			t.Errorf("hooks run in %q", c.Args)
		}
		return p.helm(c)
	}
	request := p.request(Rollout)
	request.RestoreData = func(context.Context) error {
		p.calls = append(p.calls, "data")
		p.runPod("db", false)
		return nil
	}
	p.Must(Apply(t.Context(), p.Machine, request))
	if got := strings.Join(p.calls, ", "); got != "upgrade db, upgrade app, data" {
		t.Errorf("the calls are %q", got)
	}
}

func TestHelmGetsValuesThatEndWithANewline(t *testing.T) {
	p := newPlane(t)
	p.install("1", "app=one")
	line := "word: " + strings.Repeat("a", 4090)
	p.Installed["hyperkube"] = func(c machine.Command) (string, error) {
		input, _ := io.ReadAll(c.Stdin)
		if slices.Contains(c.Args, "--values=-") && string(input) != line+"\n" {
			t.Errorf("helm %s got %d bytes", c.Args[2], len(input))
		}
		c.Stdin = bytes.NewReader(input)
		return p.helm(c)
	}
	p.apply(Installer, "", "install app", "app="+line)
	if p.Text(values.File("app")) != line {
		t.Error("the site's file has changed")
	}
}
