package rollout

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os/exec"
	"testing"

	"hyperpack/internal/node/release/trust"
	"hyperpack/internal/testkit/fakenode"
)

func newKeys(t *testing.T) trust.Keys {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	return trust.Keys{&key.PublicKey}
}

func TestOnlyAReleaseThatStaysChangesTheKeys(t *testing.T) {
	w := newShop(t, patch, "cp1", "a")
	w.keys, w.nextKeys = newKeys(t), trust.Policy{Keys: newKeys(t)}
	must(t, w.nextKeys.Write(w.Machine, "/next"))
	w.hosts["cp1"].keys, w.hosts["a"].keys = "those of cp1", "those of a"
	want := func(own, other string) {
		t.Helper()
		if w.wantTidy(); w.hosts["cp1"].keys != own || w.hosts["a"].keys != other {
			t.Errorf("the nodes trust %q and %q, want %q and %q", w.hosts["cp1"].keys, w.hosts["a"].keys, own, other)
		}
	}
	w.crashes = "3"
	wantError(t, w.rollOut(t.Context()), "the nodes run shop 2")
	want("those of cp1", "those of a")
	w.crashes, w.hosts["a"].broken = "", true
	wantError(t, w.rollOut(t.Context()), "the nodes run shop 2")
	want("those of cp1", "those of a")
	w.hosts["a"].broken = false
	must(t, w.rollOut(t.Context()))
	want(w.Text("/next"), w.Text("/next"))
	must(t, w.goBack(t.Context()))
	want(w.Text("/next"), w.Text("/next"))
}

func TestTheScriptsKeepAndRestoreTheKeys(t *testing.T) {
	n := fakenode.New(t)
	const keys, contents = "/state/trust.json", "/contents.json"
	id := fmt.Sprintf("%x", sha256.Sum256([]byte("new")))
	sh := func(s script, release string, more ...string) {
		t.Helper()
		args := s.command(append([]string{n.Path("/state/roll-out/keys-before-" + release), n.Path(keys)}, more...))
		for range 2 {
			if output, err := exec.CommandContext(t.Context(), args[0], args[1:]...).CombinedOutput(); err != nil {
				t.Fatalf("%s: %v: %s", s.name, err, output)
			}
		}
	}
	for _, each := range []struct {
		before, runs, ended, want string
		kept                      int
	}{
		{"", "old", "true", "", 0},
		{"own", "old", "false", "own", 0},
		{"own", "new", "true", "named", 0},
		{"own", "new", "false", "named", 1},
	} {
		n.Write(keys, "retired")
		sh(keepKeys, "another")
		if n.Delete(keys); each.before != "" {
			n.Write(keys, each.before)
		}
		sh(keepKeys, id)
		n.Write(keys, "named")
		sh(keepKeys, id)
		n.Write(contents, each.runs)
		sh(restoreKeys, id, n.Path(contents), "0 "+id, each.ended)
		if kept := n.Glob("/state/roll-out/*"); n.Text(keys) != each.want || n.Exists(keys) != (each.want != "") || len(kept) != each.kept {
			t.Errorf("%+v: the keys are %q, beside %q", each, n.Text(keys), kept)
		}
	}
}
