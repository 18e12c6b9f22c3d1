package rollout

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/release/feature"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

// newShop returns a cluster that has gone from version 1 of the product to version 2, and is to take version 3.
func newShop(t *testing.T, kubernetes string, names ...string) *world {
	w := newWorld(t, kubernetes, names...)
	for _, w.product = range []string{"1", "2"} {
		for _, h := range w.hosts {
			w.switchTo(h, w.verified(kubernetes).Description)
		}
	}
	w.charts, w.product = "2", "3"
	return w
}

// goBack is `rollout --back`, which reads this node's own slots.
func (w *world) goBack(ctx context.Context) error {
	own := w.hosts["cp1"]
	w.Unpack(own.previous.Release)
	w.Delete(installed.PreviousDir)
	must(w.t, os.Rename(w.Path(installed.CurrentDir), w.Path(installed.PreviousDir)))
	w.Unpack(own.current.Release)
	return w.startAndWork(ctx, Source{})
}

func (w *world) wantShop(current, previous string) {
	w.t.Helper()
	for name, h := range w.hosts {
		if now, before := h.current.Release.Product.Version, h.previous.Release.Product.Version; now != current || before != previous || w.charts != current {
			w.t.Errorf("%s has %s and before it %s, and the charts are %s; want %s and %s\n%s", name, now, before, w.charts, current, previous, w.Said())
		}
	}
	w.wantTidy()
}

func TestImagesComeFirstAndChartsLast(t *testing.T) {
	for from, events := range map[string]string{
		patch: "prepare cp1, backup, install cp1, install a, install b, charts 3 valid",
		base:  "prepare cp1, backup, prepare a, install cp1, install a, install b, charts 3 valid",
	} {
		w := newShop(t, from, "cp1", "a", "b")
		w.hosts["b"].old, w.values = true, values.Set{"shop": {Text: []byte("valid")}}
		w.before = func() error {
			if len(w.events) == 1 && w.hosts["cp1"].jobs[installUnit+".service"] == nil && w.api.GetAt(leasePath, nil) {
				t.Error("the backup would hold the Lease")
			}
			return nil
		}
		must(t, w.rollOut(t.Context()))
		w.wantEvents(events)
		w.wantShop("3", "2")
		if !strings.Contains(w.Said(), "[2/3] a: shop 3 ("+patch+")") || strings.Count(w.Said(), "a: sending") != 1 {
			t.Error(w.Said())
		}
	}
}

func TestWrongValuesAreRefusedBeforeAnyChange(t *testing.T) {
	w := newShop(t, patch, "cp1", "a")
	w.values = values.Set{"shop": {Text: []byte("invalid")}}
	wantError(t, w.rollOut(t.Context()), "no node was changed")
	w.wantEvents("prepare cp1")
	w.values = values.Set{"shpo": {}}
	wantError(t, w.rollOut(t.Context()), `--values names the chart shpo, and the charts of shop 3 (`+patch+`) are ["shop"]`)
	w.wantShop("2", "1")
}

func TestAProductThatFailsGoesBackAsOne(t *testing.T) {
	w := newShop(t, patch, "cp1", "a", "b")
	w.crashes = "3"
	wantError(t, w.rollOut(t.Context()), "the nodes run shop 2")
	w.wantEvents("prepare cp1, backup, install cp1, install a, install b, charts 3, rollback a, rollback b, rollback cp1")
	if w.wantShop("2", "1"); !strings.Contains(w.Said(), "panic: no database") {
		t.Error(w.Said())
	}
	w.crashes, w.hosts["b"].broken = "", true
	wantError(t, w.rollOut(t.Context()), "stopped at b")
	w.wantEvents("prepare cp1, backup, install cp1, install a, install b, rollback a, rollback cp1")
	w.wantShop("2", "1")
}

func TestAWorkerThatLosesPowerOnItsWayBackStillGetsThere(t *testing.T) {
	for _, switched := range []bool{false, true} {
		w := newShop(t, patch, "cp1", "a")
		w.crashes = "3"
		w.before = func() error {
			if a := w.hosts["a"]; slices.Contains(w.events, "rollback a") && !slices.Contains(w.events, "power cut") {
				w.events = append(w.events, "power cut")
				if clear(a.jobs); switched {
					w.switchTo(a, a.previous)
				}
			}
			return nil
		}
		wantError(t, w.rollOut(t.Context()), "the nodes run shop 2")
		w.wantShop("2", "1")
	}
}

func TestNodesStayOnANewMinorVersion(t *testing.T) {
	w := newShop(t, older, "cp1")
	w.crashes = "3"
	wantError(t, w.rollOut(t.Context()), "the nodes run shop 3")
	w.wantEvents("prepare cp1, backup, install cp1, charts 3")
	must(t, state.UpdateNode(w.Machine, func(node *state.Node) { node.Kubernetes = patch }))
	must(t, w.goBack(t.Context()))
	w.wantEvents("charts 2")
	w.wantTidy()
}

func TestAProductThatWasDownDoesNotUndoAFix(t *testing.T) {
	w := newShop(t, base, "cp1")
	w.product, w.crashes = "2", "2"
	w.Unpack(w.hosts["cp1"].current.Release)
	wantError(t, w.rollOut(t.Context()), "the product was down before")
	w.wantEvents("prepare cp1, backup, install cp1, charts 2")
}

func TestGoingBackOnRequest(t *testing.T) {
	w := newShop(t, patch, "cp1", "a")
	kept := w.hosts["a"].previous
	w.hosts["a"].previous = installtree.Description{}
	wantError(t, w.goBack(t.Context()), "a does not have shop 1 ("+patch+") as its previous release")
	w.wantEvents("")
	w.hosts["a"].previous, w.crashes = kept, "1"
	wantError(t, w.goBack(t.Context()), "the nodes run shop 2")
	w.wantShop("2", "1")
	w.crashes = ""
	must(t, w.goBack(t.Context()))
	w.wantEvents("dry run, backup, rollback a, rollback cp1, charts 1")
	w.wantShop("1", "2")
}

func TestACheckThatBeginsToFailStopsIt(t *testing.T) {
	for _, name := range []string{"cp1", "a"} {
		w := newWorld(t, base, "cp1", "a", "b")
		w.hosts["a"].old = true
		w.before = func() error {
			w.hosts[name].unwell = slices.Contains(w.events, "install a")
			return nil
		}
		wantError(t, w.rollOut(t.Context()), "a check that passed on "+name+" before now fails: etcd: it takes no write")
		w.wantEvents("backup, install cp1, install a")
		// A fault from before a node's turn is no obstacle.
		w.before = func() error { return nil }
		must(t, w.rollOut(t.Context()))
	}
}

// The power fails before each call in turn. An install that runs then goes back by itself.
func TestAfterAPowerCutTheBootEndsTheRollout(t *testing.T) {
	for _, crashes := range []string{"3", ""} {
		t.Run("crashes="+crashes, func(t *testing.T) {
			t.Parallel()
			for at := 1; !t.Failed(); at++ {
				w := newShop(t, patch, "cp1", "a")
				if w.crashes = crashes; !w.cutPowerIn(at, w.rollOut) {
					return
				}
				request, err := state.RolloutFile.Read(w.Machine)
				must(t, errors.Join(err, state.Outcome{Phase: state.Finished}.Publish(w.Machine, patch), Resume(t.Context(), w.Machine)))
				if request != nil {
					err = w.work(t.Context())
				}
				if request != nil && crashes == "" && request.Stage != state.RolloutCharts {
					w.wantShop("3", "2")
				} else {
					w.wantShop("2", "1")
				}
				if t.Failed() {
					t.Logf("the power failed at call %d of %+v: %v", at, request, err)
				}
			}
		})
	}
}

// cutPowerIn runs a rollout up to a call, and reports whether it got that far. Nothing that it does afterwards counts.
func (w *world) cutPowerIn(call int, rollOut func(context.Context) error) (cut bool) {
	ctx, cancel := context.WithCancel(w.t.Context())
	defer cancel()
	disk := w.t.TempDir()
	w.before = func() error {
		if w.calls == call {
			cut = true
			_ = os.CopyFS(disk, os.DirFS(w.Path(state.OutgoingDir))) // There may be none yet.
			cancel()
		}
		if cut {
			w.Pass(patience)
			return errors.New("no power")
		}
		return nil
	}
	_ = rollOut(ctx)
	w.before = func() error { return nil }
	w.Delete(state.OutgoingDir)
	if entries, _ := os.ReadDir(disk); len(entries) > 0 {
		must(w.t, os.CopyFS(w.Path(state.OutgoingDir), os.DirFS(disk)))
	}
	clear(w.hosts["cp1"].jobs)
	return cut
}

func TestTheScriptsKeepAndRestoreThePreviousRelease(t *testing.T) {
	n := fakenode.New(t)
	sh := func(s script, args ...string) string {
		t.Helper()
		args = s.command(args)
		output, err := exec.CommandContext(t.Context(), args[0], args[1:]...).Output()
		must(t, err)
		return string(output)
	}
	install := func(version string) {
		n.Delete(installed.PreviousDir)
		must(t, os.Rename(n.Path(installed.CurrentDir), n.Path(installed.PreviousDir)))
		n.Unpack(treetest.Release(version))
	}
	want := func(previous string, changed bool) {
		t.Helper()
		seen, err := parseInspected(sh(inspect, n.Root))
		must(t, err)
		slot, err := installed.InUse(n.Machine)
		must(t, err)
		if got := cmp.Or(seen.previous.Release, &releaseinfo.Release{}).Tag; got != previous || seen.changed != changed || seen.current.ID != slot.ID {
			t.Errorf("the previous release is %q, want %q: %+v", got, previous, seen)
		}
	}
	n.Unpack(treetest.Release(older))
	n.Write(state.Dir+"/empty", "")
	for _, previous := range []string{"", base} {
		sh(keepPrevious, n.Path(installed.PreviousDir), n.Path(installed.OlderDir))
		want(previous, true)
		install(base)
		for range 2 {
			sh(restorePrevious, n.Path(installed.PreviousDir), n.Path(installed.OlderDir))
			want(previous, false)
		}
		install(patch)
	}
}

func TestTheBackupHasVolumesWhenAChartChangesAndEachReleaseReadsThem(t *testing.T) {
	const current, previous = "/" + installtree.Binary, installed.PreviousDir + "/hyperkube"
	for _, c := range []struct {
		product  string
		back     bool
		binaries []string
		want     bool
	}{
		{"3", false, []string{current}, true}, {"3", false, nil, false}, {"2", false, []string{current}, false},
		{"", true, []string{current, previous}, true}, {"", true, []string{current}, false},
	} {
		w := newShop(t, base, "cp1")
		w.Unpack(w.hosts["cp1"].current.Release)
		w.product, w.features = c.product, map[string]string{}
		for _, binary := range c.binaries {
			w.features[binary] = feature.VolumeBackups
		}
		before := backupBefore(w.hosts["cp1"].current.Release.Name())
		if w.Write(before, ""); c.back {
			must(t, w.goBack(t.Context()))
		} else {
			must(t, w.rollOut(t.Context()))
		}
		// Going back keeps the data that the older version had.
		if w.savedVolumes != c.want || c.back && !w.Exists(before) {
			t.Errorf("%+v: volumes were saved: %t; there are %q", c, w.savedVolumes, w.Glob(backupPrefix+"*"))
		}
	}
}

func TestARolloutSaysWhenTheSettingsLeaveItsVolumesOut(t *testing.T) {
	for _, c := range []struct {
		product         string
		noVolumes, want bool
	}{{"3", true, true}, {"3", false, false}, {"2", true, false}} {
		w := newShop(t, base, "cp1")
		w.Unpack(w.hosts["cp1"].current.Release)
		w.product, w.features = c.product, map[string]string{"/" + installtree.Binary: feature.VolumeBackups}
		must(t, state.BackupFile.Write(w.Machine, state.BackupSettings{NoVolumes: c.noVolumes}))
		must(t, w.rollOut(t.Context()))
		if strings.Contains(w.Said(), "no volumes, since KUBE_BACKUP_VOLUMES is false") != c.want {
			t.Errorf("%+v: %s", c, w.Said())
		}
	}
}
