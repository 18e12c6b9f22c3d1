package upgrade

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"runtime"
	"testing"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/release/trust"
)

func newPolicy(t *testing.T) trust.Policy {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	return trust.Policy{Keys: trust.Keys{&key.PublicKey}}
}

func TestAKilledInstallLeavesTheKeysOfTheReleaseInUse(t *testing.T) {
	for name, product := range map[string]string{"finished": "", "undone": "2"} {
		t.Run(name, func(t *testing.T) {
			old, next := newPolicy(t), newPolicy(t)
			for killAt, killed := 1, true; killed && !t.Failed(); killAt++ {
				w := newWorld(t, kubeenv.Units, false, base)
				if product != "" {
					must(t, w.installShop(base, "1"))
				}
				m, changes := w.Node.Machine, 0
				must(t, old.Remember(m))
				w.product, w.keys = product, next
				w.Store.BeforeChange = func() error {
					if changes++; changes == killAt {
						runtime.Goexit()
					}
					return nil
				}
				ended := make(chan struct{})
				go func() {
					defer close(ended)
					// The last round is killed between the install and the storing of its keys.
					if err := w.install(patch); err != nil {
						t.Error(err)
					}
					killed = false
				}()
				<-ended

				before, _, err := cmdutil.OwnPolicy(m)
				must(t, err)
				due := installed.Interrupted(m)
				must(t, installed.Recover(m))
				stored, err := trust.Read(m)
				must(t, err)
				slot, err := installed.InUse(m)
				must(t, err)
				want := old
				if slot.Release.Version == patch {
					if want = next; !due {
						t.Errorf("killed at change %d, the monitor would not finish the install", killAt)
					}
				}
				if !before.Keys.Equal(want.Keys) || !stored.Keys.Equal(want.Keys) || installed.Interrupted(m) {
					t.Errorf("killed at change %d, %s trusts %s, and after recovery %s; want %s", killAt, slot.Release.Name(), before.Keys, stored.Keys, want.Keys)
				}
			}
		})
	}
}

func TestAFailedInstallLeavesNoKeysPending(t *testing.T) {
	w, old := newWorld(t, kubeenv.Units, false, base), newPolicy(t)
	must(t, old.Remember(w.Node.Machine))
	w.keys, w.broken = newPolicy(t), patch
	wantError(t, w.install(patch), "the node is back on")
	must(t, installed.Recover(w.Node.Machine))
	if own, _, err := cmdutil.OwnPolicy(w.Node.Machine); err != nil || !own.Keys.Equal(old.Keys) {
		t.Errorf("the node trusts %s: %v", own.Keys, err)
	}
}

func TestAnInstallThatWaitedDoesNotGoByARetiredKey(t *testing.T) {
	w, retired := newWorld(t, kubeenv.Units, false, base), newPolicy(t)
	must(t, newPolicy(t).Remember(w.Node.Machine))
	for _, verifiedBy := range []trust.Policy{retired, {}} {
		step := bundle.Step{Files: []bundle.Opened{{Source: bundle.Source{Remembered: true}}}, Policy: verifiedBy, Next: verifiedBy}
		_, err := w.installStep(t.Context(), step, nil)
		wantError(t, err, "have changed meanwhile")
	}
}
