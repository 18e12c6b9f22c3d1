package upgrade

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/bundle"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/installed"
	"hyperpack/internal/node/record"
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
		root := t.TempDir()
		machine, err := installed.Open(root)
		must(t, err)
		u := Upgrader{Machine: machine, Root: root, Notef: t.Logf}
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
		must(t, host.WriteRecord(filepath.Join(root, host.StateDir, "node.json"), node))

		_, refusal := u.Rollback(t.Context(), each.restore)
		current, err := machine.Current()
		must(t, err)
		if wentBack := current.Release.Version == each.from; wentBack != (each.want == "") || !strings.Contains(fmt.Sprint(refusal), each.want) {
			t.Errorf("%s: now on %s, with the error %v", name, current.Release.Version, refusal)
		}
		must(t, machine.Close())
	}
}

func TestARestoreReplacesTheDataWholeOrNotAtAll(t *testing.T) {
	data, snapshot := t.TempDir(), filepath.Join(t.TempDir(), "snapshots", "old")
	write := func(name string) {
		_, err := host.WriteFile(filepath.Join(data, member, name), nil, 0o600)
		must(t, err)
	}
	wantFiles := func(want string) {
		t.Helper()
		files, err := filepath.Glob(data + "/*/*")
		if got := strings.ReplaceAll(strings.Join(files, " "), data+"/", ""); err != nil || got != want {
			t.Errorf("the data is %q, want %q", got, want)
		}
	}
	write("before")
	must(t, takeSnapshot(t.Context(), data, snapshot))
	if info, err := os.Stat(filepath.Dir(snapshot)); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the snapshots, which hold every Secret, are open to others: %v", err)
	}
	write("later")
	if restoreSnapshot(t.Context(), snapshot+"-absent", data) == nil {
		t.Error("restored a snapshot that is not there")
	}
	wantFiles("member/before member/later")
	must(t, restoreSnapshot(t.Context(), snapshot, data))
	wantFiles("member/before")
}
