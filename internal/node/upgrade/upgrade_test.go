package upgrade

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/bundle"
	"hyperpack/internal/node/installed"
	"hyperpack/internal/node/record"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRollbackRefusesWhatTheDataCannotSurvive(t *testing.T) {
	for name, each := range map[string]struct {
		from                  string
		controlPlane, restore bool
		want                  string
	}{
		"a patch":                      {from: "v1.37.1", controlPlane: true},
		"a minor, on a worker":         {from: "v1.36.3"},
		"a minor":                      {from: "v1.36.3", controlPlane: true, want: "v1.36.3 cannot read what that has stored"},
		"a snapshot that is not there": {from: "v1.36.3", controlPlane: true, restore: true, want: "no snapshot of etcd from v1.36.3"},
	} {
		n := fakenode.New(t)
		machine, err := installed.Open(n.Root)
		must(t, err)
		u := Upgrader{Machine: n.Machine, Store: machine, Image: true}
		for _, version := range []string{each.from, "v1.37.2"} {
			b, err := bundle.Verify(t.Context(), bytes.NewReader(treetest.Bundle(t, treetest.Release(version))))
			must(t, err)
			_, err = u.Install(t.Context(), b)
			must(t, err)
		}
		node := record.Node{Kubernetes: "v1.37.2", Etcd: "v3.7.0", ControlPlane: each.controlPlane}
		if each.controlPlane {
			node.Servers = []record.Server{{Name: component.Etcd}}
		}
		must(t, node.Write(n.Machine))

		_, refusal := u.Rollback(t.Context(), each.restore)
		current, err := machine.Current()
		must(t, err)
		if wentBack := current.Release.Version == each.from; wentBack != (each.want == "") || !strings.Contains(fmt.Sprint(refusal), each.want) {
			t.Errorf("%s: now on %s, with the error %v", name, current.Release.Version, refusal)
		}
		must(t, machine.Close())
	}
}
