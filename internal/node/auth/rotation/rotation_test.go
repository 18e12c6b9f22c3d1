package rotation

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"encoding/base64"
	"errors"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/keyutil"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/testkit/fakeapi"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/formattest"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func frozen(t testing.TB) (string, *Rotation) {
	text, err := os.ReadFile("testdata/format1.json")
	check(t, err)
	r, err := decode(&corev1.ConfigMap{Data: map[string]string{"rotation.json": string(text)}})
	check(t, err)
	return string(text), r
}

func TestFormat1IsReadWhole(t *testing.T) {
	text, r := frozen(t)
	formattest.ReadWhole(t, []byte(text), r)

	n := fakenode.New(t)
	n.Write(keyFile(clusterCA), sealingKey(t))
	sealed, err := os.ReadFile("testdata/format1-keys")
	check(t, err)
	keys, err := r.open(n.Machine, sealed)
	if check(t, err); keys.Files[accountKey] != "a private key" || string(keys.Secrets) != "a secret" {
		t.Errorf("%+v", keys)
	}
}

func FuzzDecode(f *testing.F) {
	text, _ := frozen(f)
	f.Add(text)
	f.Add(`{"format":1,"id":"a","stage":"later"}`)
	f.Fuzz(func(t *testing.T, text string) {
		if r, err := decode(&corev1.ConfigMap{Data: map[string]string{dataKey: text}}); err == nil && r.UnderWay() && stageWords[r.Stage] == "" {
			t.Errorf("it takes the stage %q", r.Stage)
		}
	})
}

func TestOnlyTheCAsKeyOpensTheNewKeys(t *testing.T) {
	own, other := fakenode.New(t), fakenode.New(t)
	for _, name := range caNames {
		own.MakePair(component.PKIDir+"/"+name, "")
		other.MakePair(component.PKIDir+"/"+name, "")
	}
	r, keys, err := generate(own.Machine, []Target{CA, SecretsKey})
	check(t, err)
	sealed, err := r.seal(own.Machine, keys)
	check(t, err)
	if opened, err := r.open(own.Machine, sealed); err != nil || len(opened.Files) != 3 || strings.Contains(string(sealed), "PRIVATE") {
		t.Errorf("%d files: %v", len(opened.Files), err)
	}
	if _, err := r.open(other.Machine, sealed); err == nil {
		t.Error("another CA's key opens them")
	}
	r.CAs[clusterCA] = other.Text(component.CAFile)
	if _, err := r.open(own.Machine, sealed); err == nil {
		t.Error("they open beside an edited ConfigMap")
	}
}

func node(name string, controlPlane, ready bool) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}}}
	if controlPlane {
		n.Labels[kube.ControlPlaneLabel] = ""
	}
	if ready {
		n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	}
	return n
}

func TestControlPlanesTakeTurnsWhileEveryMemberWorks(t *testing.T) {
	ctx, m := t.Context(), fakenode.New(t).Machine
	admin := fakeapi.For(t, node("a", true, true), node("b", true, true), node("w1", false, true), node("w2", false, false)).Client()
	r := &Rotation{Format: format, ID: "id", Targets: []Target{CA}, Stage: Trust}
	check(t, r.store(ctx, admin))
	members, down := []string{"a", "b"}, error(nil)
	want := func(leader, turns, progress string) {
		t.Helper()
		_ = ControlPlane{Name: leader, Members: func(context.Context, *machine.Machine) ([]string, error) { return members, down }}.Step(ctx, m, admin, r)
		nodes, err := admin.Nodes().All(ctx, metav1.ListOptions{})
		check(t, err)
		var given []string
		for _, n := range nodes {
			if n.Annotations[TurnAnnotation] == "id/trust" {
				given = append(given, n.Name)
			}
		}
		if strings.Join(given, " ") != turns || !strings.Contains(r.Progress(nodes), progress) || r.Stage != Trust {
			t.Fatalf("%q have turns, at %q", given, r.Progress(nodes))
		}
	}
	answer := func(name string) { check(t, annotate(ctx, admin, name, DoneAnnotation, "id/trust")) }
	want("b", "", "stage 1 of 4")
	want("a", "a w1 w2", "waiting for w2, which is not Ready")
	check(t, admin.Nodes().Remove(ctx, "w2"))
	want("a", "a w1", "waiting for a, w1")
	answer("a")
	down = errors.New("c does not answer")
	want("a", "a w1", "waiting for etcd: c does not answer")
	members, down = []string{"a", "b", "c"}, nil
	want("a", "a w1", "waiting for c, a member of etcd with no Node")
	members = members[:2]
	want("a", "a b w1", "waiting for b, w1")
}

func TestAPodsOldTokenIsFound(t *testing.T) {
	n := fakenode.New(t)
	const volume = "/var/lib/kubelet/pods/its-uid/volumes/kubernetes.io~projected/api/"
	for id, isOld := range map[string]bool{"old": true, "new": false} {
		n.Write(volume+"..2027/sub/token", base64.RawURLEncoding.EncodeToString([]byte(`{"kid":"`+id+`"}`))+".claims.signature")
		_ = os.Symlink("..2027", n.Path(volume+"..data"))
		if err := CheckPodsTokens(n.Machine, "/var/lib/kubelet", []string{"old"}); (err != nil) != isOld || isOld && !strings.Contains(err.Error(), "its-uid") {
			t.Errorf("%s: %v", id, err)
		}
	}
}

// sealingKey returns a fixed key of a CA.
func sealingKey(t *testing.T) string {
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), []byte(strings.Repeat("1", 32)))
	check(t, err)
	text, err := keyutil.MarshalPrivateKeyToPEM(key)
	check(t, err)
	return string(text)
}
