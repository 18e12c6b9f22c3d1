package upgrade

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

func newShop(t *testing.T, mode kubeenv.Mode) *world {
	w := newWorld(t, mode, true, base)
	must(t, w.installShop(base, "1"))
	return w
}

func (w *world) installShop(kubernetes, version string) error {
	w.product = version
	return w.install(kubernetes)
}

func (w *world) wantShop(current, previous string) {
	w.t.Helper()
	now, err := w.Store.Current()
	must(w.t, err)
	before, err := w.Store.Previous()
	must(w.t, err)
	if now.Release.Product.Version != current || before.Release.Product.Version != previous {
		w.t.Errorf("the node has %s and before it %s, want %s and %s", now.Release.Name(), before.Release.Name(), current, previous)
	}
}

func failsFor(version string) func(*installed.Slot) error {
	return func(slot *installed.Slot) error {
		if slot.Release.Product.Version == version {
			return errors.New("shop crashes")
		}
		return nil
	}
}

func TestANewProductStopsNoServer(t *testing.T) {
	for _, mode := range []kubeenv.Mode{kubeenv.Pods, kubeenv.Units} {
		w := newShop(t, mode)
		w.duringSetUp, w.Free[state.Dir] = failsFor("3"), 0
		wantUndisturbed := func(current, previous string) {
			t.Helper()
			if w.wantShop(current, previous); w.did("systemctl stop") || w.did("restart") || w.did("remove pod") || w.did("cp ") {
				t.Errorf("%q", w.Changes)
			}
		}
		must(t, w.installShop(base, "2"))
		wantUndisturbed("2", "1")
		if want := "shop 2 (" + base + ") is installed and running; `hyperkube node rollback` returns to shop 1"; !strings.Contains(w.Said(), want) {
			t.Error(w.Said())
		}
		wantError(t, w.installShop(base, "3"), "the node is back on shop 2")
		wantUndisturbed("2", "1")
		must(t, w.rollback(false))
		wantUndisturbed("1", "2")
	}
}

func TestAProductsVersionNamesOneBuild(t *testing.T) {
	w := newShop(t, kubeenv.Units)
	must(t, w.installShop(base, "2"))
	for _, version := range []string{"1", "2"} {
		wantError(t, w.installShop(patch, version), "another build of shop "+version)
		w.wantNothingStopped()
	}
	must(t, w.installShop(base, "1"))
}

func TestAnInterruptedInstallOfAProductIsUndone(t *testing.T) {
	for _, kubernetes := range []string{base, patch} {
		w := newShop(t, kubeenv.Units)
		must(t, w.installShop(base, "2"))
		w.duringSetUp = func(*installed.Slot) error { runtime.Goexit(); return nil }
		killed := make(chan struct{})
		go func() {
			defer close(killed)
			t.Error("the install returned:", w.installShop(kubernetes, "3"))
		}()
		<-killed
		w.duringSetUp = nil
		w.wantShop("3", "1")
		// It must not go back twice.
		must(t, w.rollback(false))
		if w.wantShop("2", "1"); w.whole() != base {
			t.Error(w.Said())
		}
	}
}

func TestAnUpgradeGoesBackIfItBreaksWhatWorked(t *testing.T) {
	w := newShop(t, kubeenv.Units)
	w.failsCheck = []string{patch}
	wantError(t, w.installShop(patch, "2"), "etcd: it takes no write")
	w.failsCheck, w.stopsProduct = nil, patch
	wantError(t, w.installShop(patch, "2"), "shop is not ready")
	if w.whole() != base {
		t.Error(w.Said())
	}
	// What was broken before does not keep a fix out.
	w.failsCheck, w.stopsProduct = []string{base, patch}, base
	must(t, w.installShop(patch, "2"))
	if !strings.Contains(w.Said(), "warning: the check etcd already fails") {
		t.Error(w.Said())
	}
	w.stopsProduct = patch
	wantError(t, w.installShop(patch, "2"), "the product does not work")
}

func TestOnlyARollbackThatWouldWorkIsOffered(t *testing.T) {
	for _, each := range []struct{ from, mute, want string }{
		{base, "", "; `hyperkube node rollback` returns to " + base},
		{older, "", "; `hyperkube node rollback --restore-snapshot` returns to " + older},
		{base, base, ""},
	} {
		w := newWorld(t, kubeenv.Units, true, each.from)
		w.mute = each.mute
		must(t, w.install(patch))
		if got := w.Notes[len(w.Notes)-1]; got != patch+" is installed and running"+each.want {
			t.Errorf("%+v: %s", each, got)
		}
	}
}

func TestOnlyTheNewReleaseGetsTheValues(t *testing.T) {
	w := newShop(t, kubeenv.Units)
	var err error
	w.ValuesFlags, err = valuesFlags(values.Set{"shop": {Text: []byte("greeting: hello\n")}})
	must(t, err)
	w.duringSetUp = failsFor("3")
	wantError(t, w.installShop(base, "3"), "the node is back")
	if !slices.Equal(w.flags, w.ValuesFlags) {
		t.Errorf("the two set-ups got %q", w.flags)
	}
	for range 2 {
		if text, err := os.ReadFile(strings.TrimPrefix(w.flags[0], "--values=shop=")); string(text) != "greeting: hello\n" {
			t.Errorf("%q, %v", text, err)
		}
	}
}
