package installed

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/treetest"
)

// The install is halted at each change to the disk in turn.
func TestAMarkedInstallThatIsInterruptedGoesBack(t *testing.T) {
	for haltAt, committing := 1, false; !committing; haltAt++ {
		m := &machine.Machine{Root: scratch(t), Notef: t.Logf}
		store := open(t, m.Root)
		must(t, install(t, store, bundleOf(t, older), (*Store).Commit))
		must(t, state.NodeFile.Write(m, &state.Node{Servers: []state.Server{{Inputs: "old"}}}))
		must(t, errors.Join(store.Stage(t.Context(), bundleOf(t, newer)), store.RevertIfInterrupted()))
		changes := 0
		store.BeforeChange = func() error {
			if changes++; changes >= haltAt {
				return errors.New("no power")
			}
			return nil
		}
		committing = store.Switch() == nil
		switched := Interrupted(m)

		must(t, Recover(m))
		slot, err := InUse(m)
		must(t, err)
		node, err := state.Read(m)
		must(t, err)
		if slot.Release.Tag != older.Tag || Interrupted(m) || store.exists(spare) || switched != (node.Servers[0].Inputs == "") {
			t.Fatalf("halted at change %d, the node is on %s with %+v", haltAt, slot.Release.Tag, node.Servers)
		}
	}
}

func TestACommittedInstallStays(t *testing.T) {
	m := &machine.Machine{Root: scratch(t)}
	store := open(t, m.Root)
	must(t, install(t, store, bundleOf(t, older), (*Store).Commit))
	must(t, errors.Join(store.Stage(t.Context(), bundleOf(t, newer)), store.RevertIfInterrupted(), store.Switch(), store.Commit()))
	// A rollback to it, and an interrupted one from it, must not find the mark either.
	for _, want := range []*releaseinfo.Release{older, newer} {
		must(t, errors.Join(store.StagePrevious(), store.Switch(), Recover(m)))
		if slot, err := InUse(m); err != nil || slot.Release.Tag != want.Tag {
			t.Fatalf("%+v, %v", slot, err)
		}
	}
}

func TestAnUnchangedBinaryIsSharedUnlessItIsDamaged(t *testing.T) {
	store := open(t, scratch(t))
	// The stand-in for a binary repeats its version.
	release := treetest.Release(strings.Repeat("v", 11<<10), "kubectl")
	release.Tag = "v1.37.2"
	for version, shared := range []bool{false, true, false} {
		release.Product = &releaseinfo.Product{Name: "shop", Version: string(rune('1' + version))}
		b, err := bundle.Verify(t.Context(), bytes.NewReader(treetest.Bundle(t, release)))
		must(t, err)
		must(t, install(t, store, b, (*Store).Commit))
		now, _ := store.root.Stat(current + "/hyperkube")
		before, _ := store.root.Stat(previous + "/hyperkube")
		if os.SameFile(now, before) != shared || !store.Holds(&b.Description) {
			t.Errorf("version %d: the binary is damaged, or sharing it is not %t", version+1, shared)
		}
		if shared {
			must(t, os.Truncate(store.hostPath(current+"/hyperkube"), 1))
		}
	}
}
