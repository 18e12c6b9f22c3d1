package rollout

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"hyperpack/internal/node/release/trust"
)

func TestEveryNodeThatIsReachedTrustsTheKey(t *testing.T) {
	w := newWorld(t, base, "cp1", "a", "b")
	w.request.Skip = []string{"b"}
	// The second time, with another key, the nodes already run the release.
	for _, events := range []string{"backup, install cp1, install a", ""} {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(t, err)
		w.keys = trust.Keys{&key.PublicKey}
		must(t, trust.Policy{Keys: w.keys}.Write(w.Machine, "/want"))
		must(t, w.rollOut(t.Context()))
		w.wantEvents(events)
		w.wantTidy()
		for name, want := range map[string]string{"cp1": w.Text("/want"), "a": w.Text("/want"), "b": ""} {
			if got := w.hosts[name].keys; got != want {
				t.Errorf("%s trusts %q, want %q", name, got, want)
			}
		}
	}
}

func TestASignatureInsideNeedsNoSumsAndLeavesItsKeysOnEveryNode(t *testing.T) {
	w := newWorld(t, base, "cp1", "a")
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	w.nextKeys = trust.Policy{Keys: trust.Keys{&key.PublicKey}}
	must(t, w.nextKeys.Write(w.Machine, "/want"))
	must(t, w.rollOut(t.Context()))
	w.wantEvents("backup, install cp1, install a")
	for name, h := range w.hosts {
		if h.keys != w.Text("/want") {
			t.Errorf("%s trusts %q", name, h.keys)
		}
	}
}

func TestANodeWithAKeyTakesNoUnsignedRollout(t *testing.T) {
	w := newWorld(t, base, "cp1", "a")
	w.hosts["a"].keys = "its own"
	wantError(t, w.rollOut(t.Context()), "it takes only signed releases; add --key")
	w.wantEvents("backup, install cp1")
}

func TestAFileThatArrivesInPartReplacesNothing(t *testing.T) {
	file := filepath.Join(t.TempDir(), "new $folder", "a b")
	for _, step := range []struct{ meant, sent string }{{"first", "first"}, {"second", "sec"}} {
		args := receive.command([]string{file, fmt.Sprint(len(step.meant)), fmt.Sprintf("%x", sha256.Sum256([]byte(step.meant)))})
		command := exec.CommandContext(t.Context(), args[0], args[1:]...)
		command.Stdin = strings.NewReader(step.sent)
		err := command.Run()
		entries, _ := os.ReadDir(filepath.Dir(file))
		if data, _ := os.ReadFile(file); (err == nil) != (step.meant == step.sent) || string(data) != "first" || len(entries) != 1 {
			t.Errorf("%+v: %v left %q among %v", step, err, data, entries)
		}
	}
}
