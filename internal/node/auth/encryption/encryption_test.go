package encryption

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakeapi"
	"hyperpack/internal/testkit/fakenode"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cluster is control planes, each of which has stored a Secret whenever it could.
type cluster struct {
	t      *testing.T
	nodes  map[string]*fakenode.Node
	labels map[string]Stage
	// stored holds true while etcd has an encrypted Secret, and false while it has a plain one.
	stored map[bool]bool
}

func newCluster(t *testing.T, names ...string) *cluster {
	c := &cluster{t, map[string]*fakenode.Node{}, map[string]Stage{}, map[bool]bool{false: true}}
	for i, name := range names {
		c.nodes[name], c.labels[name] = fakenode.New(t), ""
		c.nodes[names[0]].MakePair(component.PKIDir+"/sa", "")
		key := c.nodes[names[0]].Text(component.PKIDir + "/sa.key")
		c.nodes[name].Write(component.PKIDir+"/sa.key", strings.ReplaceAll(key, "\n", []string{"\n", "\r\n"}[i%2]))
	}
	return c
}

func (c *cluster) look(name string) Found {
	f, err := Inspect(c.nodes[name].Machine)
	must(c.t, err)
	f.Own, f.Others = c.labels[name], maps.Clone(c.labels)
	delete(f.Others, name)
	return f
}

// configure does what set-up does, or with killed its first half.
func (c *cluster) configure(name string, want render.Secrets, killed bool) {
	m := c.nodes[name].Machine
	if want != render.Encrypt && !HasKey(m) {
		return
	}
	actions, err := c.look(name).PlanKey(want, false)
	must(c.t, err)
	must(c.t, m.Apply(c.t.Context(), actions...))
	if step := c.look(name).Next(want); !killed {
		if step.Rewrite {
			clear(c.stored)
		}
		must(c.t, Record(step.Stage).Do(c.t.Context(), m))
		c.labels[name] = step.Stage
	}
	for name := range c.nodes {
		c.stored[c.look(name).Encrypts] = true
	}
}

func TestEveryAPIServerCanAlwaysReadEverySecret(t *testing.T) {
	names := []string{"a", "b", "c"}
	for seed := range uint64(12) {
		c, random := newCluster(t, names...), rand.New(rand.NewPCG(seed, 0))
		for _, want := range []render.Secrets{render.Encrypt, render.Decrypt, render.Encrypt} {
			for run := range 8 + 3*len(names) {
				if run < 8 {
					c.configure(names[random.IntN(3)], want, random.IntN(3) == 0)
				} else {
					c.configure(names[run%3], want, false)
				}
				// The reconciler's passes come between the operator's runs.
				for _, name := range names {
					c.configure(name, render.AsTheyAre, false)
				}
				for name, n := range c.nodes {
					if c.stored[true] && (!HasKey(n.Machine) || want == render.Decrypt && !InUse(n.Machine)) {
						t.Fatalf("seed %d: %s cannot read a Secret, or could go back to a release that cannot: %v", seed, name, c.labels)
					}
				}
			}
			for name, n := range c.nodes {
				on := want == render.Encrypt
				if c.stored[!on] || InUse(n.Machine) != on || c.look(name).Next(want) != (Step{Stage: c.labels["a"]}) ||
					n.Text(component.EncryptionFile) != c.nodes["a"].Text(component.EncryptionFile) {
					t.Fatalf("seed %d: after %q, etcd has %v and the Nodes show %v", seed, want, c.stored, c.labels)
				}
			}
		}
	}
}

func TestTheOperatorIsToldWhichNodesAreBehind(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	c.configure("a", render.Encrypt, false)
	if advice := c.look("a").Next(render.Encrypt).Advice; !strings.Contains(advice, "on b and c, and then here again") {
		t.Error(advice)
	}
	if (Found{}).WillEncrypt(render.Encrypt) {
		t.Error("a node whose cluster does not answer would encrypt")
	}
}

func TestTheKeyIsNeverReplaced(t *testing.T) {
	n := fakenode.New(t)
	apply := func(want render.Secrets, fips bool) error {
		f, err := Inspect(n.Machine)
		if f.Alone = true; err != nil {
			return err
		}
		actions, err := f.PlanKey(want, fips)
		if err != nil {
			return err
		}
		return n.Apply(t.Context(), actions...)
	}
	must(t, apply(render.Encrypt, true))
	first := n.Text(component.EncryptionFile)
	must(t, apply(render.Decrypt, false))
	must(t, apply(render.Encrypt, false))
	if n.Files()[component.EncryptionFile] != "-rw------- "+first || !strings.Contains(first, "aescbc") {
		t.Errorf("%q became %q", first, n.Files()[component.EncryptionFile])
	}
	n.Write(component.EncryptionFile, "\ufeff"+strings.ReplaceAll(first, "\n", "\r\n"))
	must(t, apply(render.Encrypt, false))

	for text, message := range map[string]string{heading + "resources: [secret-text": "is damaged", heading: "holds no key", "": "is gone or replaced"} {
		n.Write(component.EncryptionFile, text)
		if err := apply(render.AsTheyAre, false); err == nil || !strings.Contains(err.Error(), message) || strings.Contains(err.Error(), "secret-text") {
			t.Errorf("want %q, got %v", message, err)
		}
	}
	n.Delete(state.EncryptionFile.Path)
	n.Write(component.EncryptionFile, "the operator's own")
	if err := apply(render.Encrypt, false); err == nil || !strings.Contains(err.Error(), "is not hyperkube's") {
		t.Error(err)
	}
}

func TestTheFirstFormatIsRead(t *testing.T) {
	f, err := Inspect(&machine.Machine{Root: "testdata/format1"})
	if err != nil || !f.Encrypts || f.Recorded != Encrypted {
		t.Errorf("%+v, %v", f, err)
	}
}

func TestEverySecretIsRewrittenHoweverLarge(t *testing.T) {
	const count = 13
	api := fakeapi.For(t)
	for i := range count {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: fmt.Sprint(i)}}
		if i < 5 {
			secret.Data = map[string][]byte{"large": make([]byte, 1<<20)}
		}
		api.Put(secret)
	}
	var patched []string
	api.PageSize, api.Intercept = 5, func(r fakeapi.Request) error {
		// One is deleted meanwhile.
		if r.Verb == "patch" {
			if patched = append(patched, r.Name); len(patched) == 2 {
				api.DeleteAt(r.Path)
			}
		}
		return nil
	}
	must(t, Rewrite(t.Context(), fakenode.New(t).Machine, api.Client(), time.Minute))
	if len(patched) != count || !slices.Contains(patched, "12") {
		t.Error(patched)
	}
}
