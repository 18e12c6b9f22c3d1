package rollout

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/delta"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/state"
)

const oldest = "v1.35.4"

// asDelta makes a file pass for a delta from a release. The stand-ins for the nodes do not read it.
func asDelta(file, from bundle.Opened) bundle.Opened {
	file.Delta = &delta.Delta{Header: delta.Header{From: delta.Base{ID: from.ID, Name: from.Release.Name()}}}
	return file
}

func (w *world) shop(kubernetes, product string) bundle.Opened {
	w.product = product
	return w.verified(kubernetes)
}

func TestEveryNodeIsAskedAboutADeltaBeforeAnyChanges(t *testing.T) {
	w := newWorld(t, base, "cp1", "a", "b")
	from := w.verified(base)
	rollOut := func() error { return w.startAndWork(t.Context(), w.source(asDelta(w.verified(patch), from))) }
	w.switchTo(w.hosts["cp1"], from.Description)
	// The base may be a node's previous release.
	w.hosts["a"].previous = from.Description
	wantError(t, rollOut(), "no node was changed: b cannot take the delta, which needs "+base)
	w.wantEvents("")
	w.switchTo(w.hosts["b"], from.Description)
	w.hosts["b"].old = true
	wantError(t, rollOut(), "from before deltas")
	w.hosts["b"].old, w.hosts["b"].damaged = false, true
	wantError(t, rollOut(), "no node was changed: b cannot take the delta, which needs "+base)
	w.wantEvents("try cp1, try a, try b")
	w.wantTidy()

	w.hosts["b"].damaged, w.request.DryRun = false, true
	must(t, rollOut())
	w.wantEvents("try cp1, try a, try b")
	w.wantTidy()
	w.request.DryRun = false
	must(t, rollOut())
	if w.wantEvents("try cp1, try a, try b, backup, install cp1, install a, install b"); strings.Count(w.Said(), "a: sending") != 1 {
		t.Error(w.Said())
	}
	must(t, w.rollOut(t.Context()))
	w.wantEvents("")
	w.wantTidy()
}

func TestEachReleaseIsRolledOutInTurnWithTheValuesLast(t *testing.T) {
	w := newShop(t, oldest, "cp1", "a")
	w.values = values.Set{"shop": {Text: []byte("valid")}}
	source := w.source(w.shop(older, "3"), w.shop(patch, "4"))
	w.crashes = "3"
	wantError(t, w.startAndWork(t.Context(), source), "shop 3 ("+older+") did not become ready")
	w.wantEvents("prepare cp1, backup, prepare a, drain cp1, install cp1, drain a, install a, charts 3")
	w.wantTidy()
	w.crashes = ""
	must(t, w.startAndWork(t.Context(), source))
	w.wantEvents("charts 3, prepare cp1, backup, prepare a, drain cp1, install cp1, drain a, install a, charts 4 valid")
	w.wantShop("4", "3")
}

func TestAChainThatCouldNotEndIsRefusedBeforeItsFirstStep(t *testing.T) {
	w := newWorld(t, oldest, "cp1", "cp2", "a")
	wantError(t, w.startAndWork(t.Context(), w.source(w.verified("v1.35.5"), w.verified(patch))), "skips a minor version")
	w.request.Skip = []string{"cp2"}
	wantError(t, w.startAndWork(t.Context(), w.source(w.verified("v1.35.5"), w.verified(older))), "cp2 runs "+oldest+", and cannot be skipped")
	w.wantEvents("")
	w.wantTidy()
}

func TestAControlPlaneThatIsAheadIsNotTakenBack(t *testing.T) {
	w := newWorld(t, older, "cp1", "cp2", "cp3")
	first, second := w.verified(older), w.verified(patch)
	for _, h := range w.hosts {
		w.switchTo(h, first.Description)
	}
	w.switchTo(w.hosts["cp2"], second.Description)
	must(t, w.startAndWork(t.Context(), w.source(first, second)))
	if slices.Contains(w.events, "install cp2") || w.hosts["cp1"].current.ID != second.ID || w.hosts["cp3"].current.ID != second.ID {
		t.Errorf("%q\n%s", w.events, w.Said())
	}
	w.wantTidy()
}

// The power fails before each call in turn, and the boot alone must take the cluster to the last release.
func TestAfterAPowerCutAChainGoesOn(t *testing.T) {
	t.Parallel()
	for at := 1; !t.Failed(); at++ {
		w := newWorld(t, base, "cp1")
		first, last := w.verified(patch), w.verified("v1.37.3")
		if !w.cutPowerIn(at, func(ctx context.Context) error { return w.startAndWork(ctx, w.source(first, last)) }) {
			return
		}
		if !state.RolloutFile.Exists(w.Machine) {
			continue
		}
		must(t, errors.Join(state.Outcome{Phase: state.Finished}.Publish(w.Machine, patch), Resume(t.Context(), w.Machine), w.work(t.Context())))
		if h := w.hosts["cp1"]; h.current.ID != last.ID || h.previous.ID != first.ID {
			t.Errorf("after a cut at call %d the node has %s\n%s", at, h.current.Release.Name(), w.Said())
		}
		w.wantTidy()
	}
}

func TestARuntimeThatALaterStepCannotUseIsRefusedBeforeTheFirst(t *testing.T) {
	w := newWorld(t, older, "cp1", "a")
	w.edit("a", func(n *corev1.Node) { n.Status.NodeInfo.ContainerRuntimeVersion = "containerd://1.7.24" })
	wantError(t, w.startAndWork(t.Context(), w.source(w.verified(patch), w.verified("v1.38.0"))), "a: the host has containerd 1.7.24")
	w.wantEvents("")
	w.wantTidy()
}
