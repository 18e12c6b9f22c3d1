package restore

import (
	"maps"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
)

func TestLostKeysComeBackAloneAndOnlyToTheirCluster(t *testing.T) {
	const caKey, saKey = component.PKIDir + "/ca.key", component.PKIDir + "/sa.key"
	n := original(t, "")
	before := n.keys()
	wantRefusal := func(on node, message string) {
		t.Helper()
		if _, err := Keys(t.Context(), on.Machine, backup.Source{File: file}); err == nil || !strings.Contains(err.Error(), message) || on.Exists(caKey) {
			t.Errorf("want a refusal with %q, and no key written: %v", message, err)
		}
	}
	wantRefusal(spare(t, fakenode.Version, n.Text(file)), "leave out --keys")
	n.Delete(caKey)
	n.Write(saKey, original(t, "").Text(saKey))
	wantRefusal(n, "another cluster")

	n.Write(saKey, "")
	lines, err := Keys(t.Context(), n.Machine, backup.Source{File: file})
	n.must(err)
	if len(lines) != 2 || !maps.Equal(before, n.keys()) || n.Text(database) != "newer" || n.Text(policy) != "newer" {
		t.Errorf("it said %q; the data is %q, and the policy %q", lines, n.Text(database), n.Text(policy))
	}
}

func TestADamagedKeyComesBackAndIsKeptAside(t *testing.T) {
	n := original(t, "")
	for _, name := range component.SharedKeys() {
		key := component.PKIDir + "/" + name
		whole := n.Text(key)
		n.Write(key, whole[:100])
		_, err := Keys(t.Context(), n.Machine, backup.Source{File: file})
		if err != nil || n.Text(key) != whole || n.Text(key+".damaged") != whole[:100] {
			t.Errorf("%s is %q, and %q is kept: %v", name, n.Text(key), n.Text(key+".damaged"), err)
		}
	}
}

func TestALostKeyIsNotReplacedByOneFromBeforeItsRotation(t *testing.T) {
	for lost, rotate := range map[string]func(node){
		component.PKIDir + "/sa.key": func(n node) { n.Write(component.PKIDir+"/sa.pub", n.Text(component.CAFile)) },
		component.EncryptionFile: func(n node) {
			n.must(state.RotationFile.Write(n.Machine, state.Rotation{SecretsKey: "hyperkube-later"}))
		},
	} {
		n := original(t, "")
		rotate(n)
		n.Delete(lost)
		if _, err := Keys(t.Context(), n.Machine, backup.Source{File: file}); err == nil || !strings.Contains(err.Error(), "was rotated") || n.Exists(lost) {
			t.Errorf("%s: %v", lost, err)
		}
	}
}
