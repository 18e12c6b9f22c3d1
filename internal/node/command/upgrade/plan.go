package upgrade

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/preupgrade"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// move is a running node's switch from one release to another, as plain data.
type move struct {
	Node *state.Node
	// Old and Next are the same for a restore in place.
	Old, Next *installed.Slot
	// Installs is false for a rollback.
	Installs bool
	// Restore is the snapshot that Next is to run on, or "".
	Restore string
	Force   bool
	Timeout time.Duration

	Units map[string]machine.Unit
	// Needs is the room for a snapshot and its restore, or for a member's backup. It is empty if there is no data.
	Needs []etcd.Need
	// Shared says that the node's etcd is one of several, and Peers has their health.
	Shared bool
	Peers  peers
	// Newer is where the data that Next has had is kept, if going back takes the snapshot.
	Newer string
	// Flags are for the set-up of Next, and Gate judges the node after it.
	Flags []string
	Gate  gate

	// These are only handed on to the actions.
	store *installed.Store
	log   io.Writer
}

// stage is how far a move has come.
type stage int

const (
	// stopping includes the snapshot. The data and the release are as they were.
	stopping stage = iota
	// switching may have restored a snapshot, but no server has run.
	switching
	// trying has let the new release at the data.
	trying
)

// saves reports whether the move takes a snapshot, and backsUp whether it takes a backup instead.
func (v *move) saves() bool   { return len(v.Needs) > 0 && !v.Shared }
func (v *move) backsUp() bool { return len(v.Needs) > 0 && v.Shared }

// productOnly reports whether the servers go on running, so that the cluster's data needs no copy.
func (v *move) productOnly() bool {
	return v.Old != v.Next && v.Restore == "" && !v.Force && installed.OnlyProductDiffers(v.Old.Release, v.Next.Release)
}

// names returns what messages call the old release and the next.
func (v *move) names() (old, next string) { return installed.Names(v.Old, v.Next) }

// unitNames lists the units that set-up turns on.
func (v *move) unitNames() []string {
	names := append(state.Owned{}.WithServers(v.Node.Servers).Units, installtree.ImagesUnit, installtree.MonitorUnit)
	if desired.ProfileOf(v.Node).ByKubeadm {
		names = append(names, installtree.NetworkUnit)
	}
	return names
}

// check refuses a move that would stop servers and then fail.
func (v *move) check() error {
	for _, server := range v.Node.Servers {
		vital := slices.Contains([]string{component.Kubelet, component.Etcd, component.APIServer}, server.Name)
		if vital && v.Units[server.Unit].Masked {
			return fmt.Errorf("%[1]s is masked, so it could not be started on the new release; "+
				"run `systemctl unmask %[1]s`", server.Unit)
		}
	}
	return errors.Join(v.Peers.checkQuorum(), etcd.CheckRoom(v.Needs))
}

// servers returns the units and pods to stop and start. A masked unit could not be started again.
func (v *move) servers() (units, pods []string) {
	owned := state.Owned{}.WithServers(v.Node.Servers)
	return slices.DeleteFunc(owned.Units, func(name string) bool { return v.Units[name].Masked }), owned.Pods
}

func (v *move) stop() []machine.Action {
	units, pods := v.servers()
	return etcd.Stop(v.Node, units, pods)
}

// forward returns the actions of each stage.
func (v *move) forward() (stages [trying + 1][]machine.Action) {
	if v.Installs && !v.Force && v.oldReads() && len(v.Old.Release.Charts) > 0 {
		stages[stopping] = append(stages[stopping], revertIfInterrupted{v.store})
	}
	if !v.productOnly() {
		stages[stopping] = append(stages[stopping], mark)
	}
	if v.Units[installtree.MonitorUnit].Masked {
		stages[stopping] = append(stages[stopping], machine.Warning(
			installtree.MonitorUnit+" is masked; if this command is killed, run `hyperkube node configure`"))
	}
	if v.Shared {
		stages[stopping] = append(stages[stopping], optional{[]machine.Action{moveLeader{}}, "writes may pause for an election"})
		stages[stopping] = append(stages[stopping], v.warnOfOldEtcd()...)
	}
	// A member is stopped too, so that its API server ends its requests while etcd still answers.
	if v.saves() || v.Shared || v.Restore != "" {
		stages[stopping] = append(stages[stopping], v.stop()...)
	}
	if v.saves() {
		stages[stopping] = append(stages[stopping], etcd.Save{DataDir: v.Node.EtcdDataDir, Snapshot: v.saved()})
	}
	if v.backsUp() {
		stages[stopping] = append(stages[stopping], preupgrade.Backup{From: v.Old.Release.Tag, To: v.Next.Release.Tag})
	}
	var data, files []machine.Action
	if v.Restore != "" {
		data = []machine.Action{v.restore(v.Restore, v.Next, "")}
	}
	if v.Restore != "" || v.Force {
		data = append(data, rewind{v.Next.Release})
	}
	if v.Old != v.Next {
		old, next := v.names()
		files = []machine.Action{putInUse{v.store, old, next}, reload}
	}
	// Between the two the newer release is in use, since it reads either's data.
	if stages[switching] = slices.Concat(data, files); !v.oldReads() {
		stages[switching] = slices.Concat(files, data)
	}
	stages[trying] = []machine.Action{configure{v.Timeout, v.log, v.Flags}, syncDisks{}, v.Gate}
	return stages
}

// saved returns where the data is kept as it was before the move.
func (v *move) saved() string {
	if v.Old == v.Next {
		return state.SnapshotDir + "/before-restore"
	}
	return etcd.SnapshotOf(v.Old)
}

// oldReads reports whether the old release can run on data that the next one has had.
func (v *move) oldReads() bool {
	after := *v.Node
	after.Kubernetes, after.Etcd = v.Next.Release.Kubernetes, v.Next.Release.Etcd
	return !errors.Is(after.Admits(v.Old.Release), state.ErrDataTooNew)
}

// back returns the actions that undo a move which failed in this stage. Whichever of them fails or is
// cut short, the release then in use can read the data. None of them starts the servers.
func (v *move) back(failed stage) []machine.Action {
	revert := retryOnce{putBack{v.store, v.Old.Release.Name()}}
	if v.productOnly() || failed == stopping || failed == switching && v.Restore == "" && !v.Force {
		return []machine.Action{revert}
	}
	if failed == trying && v.raisesCluster() {
		return []machine.Action{keep{v.store}}
	}
	actions := []machine.Action{optional{retried(mark), "if this command is killed, run `hyperkube node configure`"}}
	rewound := retryOnce{rewind{v.Old.Release}}
	var restore []machine.Action
	// What was written meanwhile stays, unless the old release cannot read it, or it was written on other data.
	switch {
	case v.saves() && failed == trying && (v.Restore != "" || !v.oldReads()):
		restore = retried(append(v.stop(), v.restore(v.saved(), v.Old, v.Newer))...)
	case v.saves() && v.Restore != "":
		restore = retried(append(v.stop(), v.restore(v.saved(), v.Old, ""))...)
	}
	if !v.oldReads() {
		return slices.Concat(actions, restore, []machine.Action{rewound, revert})
	}
	actions = append(actions, revert, optional{[]machine.Action{rewound}, "restart any server that `hyperkube node status` faults"})
	if restore != nil {
		actions = append(actions, optional{restore, "the data stays as it is now, and the earlier data in " + v.saved()})
	}
	return actions
}

func (v *move) restore(snapshot string, reader *installed.Slot, keep string) machine.Action {
	return restoreFor{etcd.Restore{Snapshot: snapshot, DataDir: v.Node.EtcdDataDir, Keep: keep}, v.store, reader.ID}
}

// resume returns the actions that run the servers on whichever release is in use, and those for when
// its set-up fails: it may do so before it has started them.
func (v *move) resume() (first, second []machine.Action) {
	// A short --timeout was meant for the new release, not for the old one.
	setUp := configure{timeout: max(v.Timeout, cmdutil.DefaultTimeout), log: v.log}
	first = []machine.Action{retryOnce{reload}, setUp, syncDisks{}}
	if v.productOnly() {
		return first, first
	}
	units, _ := v.servers()
	restart := machine.Systemctl{Verb: "restart", Flags: []string{"--no-block"}, Units: units}
	return first, []machine.Action{optional{retried(restart), "the servers may be stopped"}, setUp, syncDisks{}}
}
