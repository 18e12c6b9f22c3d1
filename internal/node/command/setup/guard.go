package setup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/etcdguard"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/mounts"
	"hyperpack/internal/node/state"
)

// disks is what shows whether all that the node has stored is there.
type disks struct {
	// absent says which mount, data or key is not.
	absent error
	// stored are the node's folders as they were last located, and now as they are.
	stored, now []state.Folder
}

func observeDisks(m *machine.Machine, w *want) (seen disks, err error) {
	if seen.stored, err = state.MountsFile.Read(m); err != nil {
		return seen, err
	}
	seen.now = mounts.Locate(m, desired.Folders(m, w.Plan)...)
	seen.absent = seen.findAbsent(m, w)
	return seen, nil
}

func (seen disks) findAbsent(m *machine.Machine, w *want) error {
	if err := mounts.Check(m, state.MountsFile, seen.now...); err != nil {
		return err
	}
	if w.Before != nil {
		return checkKeys(m, w)
	}
	stateDir := slices.DeleteFunc(slices.Clone(seen.stored), func(folder state.Folder) bool { return folder.Path != state.Dir })
	if folder, covered := mounts.Covered(m, stateDir...); covered {
		return fmt.Errorf("the mount %s hides this node's records in %s; unmount it, or copy that folder onto it. "+
			"If they are lost, remove %s", folder.Mount, folder.Path, state.MountsFile.Path)
	}
	// A node that has lost its records with its data is not a new one.
	_, dataDir := desired.Cluster(m, w.Plan)
	if guarded := etcdguard.Read(m.Root).DataDir; guarded != "" && w.Node.RunsEtcd() && !m.Exists(etcd.Member(dataDir)) {
		return etcdguard.Gone(dataDir)
	}
	// A node that is set up has its data where it is, and `check` warns of such a mount.
	return mounts.CheckPlanned(m, seen.now...)
}

// checkKeys keeps set-up from making new keys for a cluster that exists, and from restarting a server that runs on
// without its key's file, but would not start again.
func checkKeys(m *machine.Machine, w *want) error {
	before := desired.ProfileOf(w.Before)
	if !before.OwnsPKI {
		return nil
	}
	// Whether the Secrets still need their key is for planKey to say.
	lost := slices.DeleteFunc(backup.LostKeys(m, before.OwnsEtcd), func(file string) bool { return file == component.EncryptionFile })
	if len(lost) == 0 {
		return nil
	}
	return fmt.Errorf("%s: missing or damaged, and a new key would cut off all who trust the old one; "+
		"mount its disk, put it back, run `hyperkube node restore --keys FILE`, or %s", strings.Join(lost, ", "), afresh)
}

// record comes before any server starts, since at boot those wait for the mounts on record.
func (seen disks) record() []machine.Action {
	if slices.Equal(seen.stored, seen.now) {
		return nil
	}
	return []machine.Action{own{Files: []string{state.MountsFile.Path}}, state.MountsFile.Set(seen.now)}
}

type guardState struct{ stored, wanted etcdguard.Guard }

func observeGuard(_ context.Context, m *machine.Machine, w *want) (seen guardState, err error) {
	seen.stored = etcdguard.Read(m.Root)
	if _, dataDir := desired.Cluster(m, w.Plan); w.Node.RunsEtcd() || w.Node.EtcdDataDir != "" && m.Exists(etcd.Member(dataDir)) {
		seen.wanted.DataDir = dataDir
	}
	return seen, nil
}

// planGuard forbids etcd to start empty from now on. It follows the wait for the API server, so the data is the cluster's.
func planGuard(_ *want, seen guardState) ([]machine.Action, error) {
	if seen.wanted.DataDir == "" || seen.wanted == seen.stored {
		return nil, nil
	}
	return []machine.Action{own{Files: []string{etcdguard.File}}, state.GuardFile.Set(seen.wanted)}, nil
}
