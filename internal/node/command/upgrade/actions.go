package upgrade

import (
	"context"
	"errors"
	"io"
	"time"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

var (
	// If the install is killed while this mark exists, the monitor runs set-up, which removes it.
	mark   = machine.WriteFile{Path: state.InterruptedMark, Mode: 0o644}
	reload = machine.Systemctl{Verb: "daemon-reload"}
)

// configure runs the installed release's own set-up, since only that knows its flags and files.
type configure struct {
	timeout time.Duration
	log     io.Writer
	flags   []string
}

func (configure) String() string { return "set the node up" }

func (a configure) Do(ctx context.Context, m *machine.Machine) error {
	args := []string{m.Path(installtree.Binary), "node", "configure", "--lock-held", "--timeout=" + a.timeout.String()}
	if _, err := m.Programs.Run(ctx, machine.Command{Args: append(args, a.flags...), Stderr: a.log}); err != nil {
		// Set-up has said why.
		return errors.Join(ctx.Err(), errors.New("it did not become healthy"))
	}
	return nil
}

// putInUse switches to the staged release, and putBack undoes that.
type (
	putInUse struct {
		store    *installed.Store
		from, to string
	}
	putBack struct {
		store *installed.Store
		to    string
	}
)

func (a putInUse) String() string { return "switch to " + a.to }

func (a putInUse) Do(_ context.Context, m *machine.Machine) error {
	m.Notef("switching from %s to %s", a.from, a.to)
	return a.store.Switch()
}

func (a putBack) String() string { return "switch back to " + a.to }

func (a putBack) Do(context.Context, *machine.Machine) error { return a.store.Revert() }

// revertIfInterrupted has the next set-up undo the switch, if the install dies before it has judged the new release.
type revertIfInterrupted struct{ store *installed.Store }

func (revertIfInterrupted) String() string { return "" }

func (a revertIfInterrupted) Do(context.Context, *machine.Machine) error {
	return a.store.RevertIfInterrupted()
}

// keep commits a release that has failed, but that cannot be undone.
type keep struct{ store *installed.Store }

func (keep) String() string { return "keep the new release" }

func (a keep) Do(context.Context, *machine.Machine) error { return a.store.Commit() }

// restoreFor restores a snapshot for a release, which is either the one in use or the staged one.
type restoreFor struct {
	etcd.Restore
	store *installed.Store
	id    string
}

func (a restoreFor) Do(ctx context.Context, m *machine.Machine) error {
	slot, err := a.store.Current()
	if err == nil && slot.ID != a.id {
		slot, err = a.store.Staged()
	}
	if err != nil {
		return err
	}
	a.Reader = slot.Binary
	return a.Restore.Do(ctx, m)
}

// rewind records that the node's data is for this release, and that no server is known to run on it.
type rewind struct{ release *releaseinfo.Release }

func (a rewind) String() string { return "record the data as that of " + a.release.Tag }

func (a rewind) Do(_ context.Context, m *machine.Machine) error {
	return state.UpdateNode(m, func(node *state.Node) {
		node.Kubernetes, node.Etcd = a.release.Kubernetes, a.release.Etcd
		// Otherwise set-up would take this for a package's upgrade, and copy the data again.
		node.Snapshotted = true
		for i := range node.Servers {
			node.Servers[i].Inputs = ""
		}
	})
}

// syncDisks makes what other programs wrote for us survive a power cut: the links that enable units,
// and the images, which a runtime unpacks without a sync and then trusts.
type syncDisks struct{}

func (syncDisks) String() string { return "" }

func (syncDisks) Do(_ context.Context, m *machine.Machine) error {
	for _, dir := range []string{"/etc", "/var/lib", "/var/lib/containerd", "/var/lib/containers", "/var/lib/docker"} {
		if m.Exists(dir) {
			if err := m.SyncDisk(dir); err != nil {
				return err
			}
		}
	}
	return nil
}

// retryOnce repeats an action that fails. It is for going back, where there is no fallback.
type retryOnce struct{ machine.Action }

func (a retryOnce) Do(ctx context.Context, m *machine.Machine) error {
	if err := a.Action.Do(ctx, m); err != nil {
		m.Notef("%v; trying again", err)
		return errors.Join(m.Clock.Sleep(ctx, time.Second), a.Action.Do(ctx, m))
	}
	return nil
}

// optional does actions up to the first that fails, and then only warns of the consequence.
type optional struct {
	actions     []machine.Action
	consequence string
}

func (a optional) String() string { return a.actions[len(a.actions)-1].String() + ", if possible" }

func (a optional) Do(ctx context.Context, m *machine.Machine) error {
	if err := m.Apply(ctx, a.actions...); err != nil {
		m.Notef("warning: %v; %s", err, a.consequence)
	}
	return nil
}

func retried(actions ...machine.Action) (wrapped []machine.Action) {
	for _, action := range actions {
		wrapped = append(wrapped, retryOnce{action})
	}
	return wrapped
}
