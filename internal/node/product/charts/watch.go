package charts

import (
	"context"
	"maps"
	"path"
	"strings"
	"time"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/site"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

const (
	// watchInterval is how often a control plane with charts looks for what other nodes have changed.
	watchInterval = time.Minute
	// lockedInterval is how often it looks while the node is locked.
	lockedInterval = 5 * time.Second
	// setUpsTurn is how long the monitor leaves the charts to a set-up that holds no lock, and so may have been killed.
	setUpsTurn = 15 * time.Minute
	// watchTimeout is the Timeout of what the monitor applies.
	watchTimeout = 4 * time.Minute
)

// Watch applies edited values, and finishes what a power cut or a rollout has left, until the context ends.
func Watch(ctx context.Context, m *machine.Machine) {
	folder := site.WatchFolders(m, values.Dir)
	defer folder.Close()
	w := watcher{m: m, files: site.Versions(m, values.Dir)}
	for told := ""; ; {
		pause, err := w.sync(ctx)
		if err == nil {
			told = ""
		} else if err.Error() != told && ctx.Err() == nil {
			told = err.Error()
			m.Notef("%v", err)
		}
		// Other files beside the folder wake the wait too, and are no reason to ask the cluster.
		for until := m.Clock.Now().Add(pause); ; {
			left := until.Sub(m.Clock.Now())
			if left <= 0 || left > pause || !maps.Equal(w.files, site.Versions(m, values.Dir)) {
				break
			} else if folder.Wait(ctx, left) != nil {
				return
			}
		}
		if ctx.Err() != nil {
			return
		}
	}
}

type watcher struct {
	m *machine.Machine
	// files holds the version of each values file at the last look, and edited the charts whose edit has not been stored yet.
	files  map[string]string
	edited []string
	// setUpSeen is since when set-up has been seen to be under way.
	setUpSeen time.Time
}

// sync returns how long to wait for the next call, unless a file changes.
func (w *watcher) sync(ctx context.Context) (time.Duration, error) {
	// An editor may take several steps to save a file.
	if files := site.Versions(w.m, values.Dir); !maps.Equal(files, w.files) {
		for file, version := range files {
			if version != w.files[file] {
				w.edited = state.Union(w.edited, strings.TrimSuffix(path.Base(file), ".yaml"))
			}
		}
		w.files = files
		return site.SettleTime, nil
	}
	// An edit that cannot be stored now goes by its modification time, so that it cannot overtake a later one.
	edited := w.edited
	w.edited = nil
	if node, err := state.ReadIfAny(w.m); err != nil || node == nil || !node.ControlPlane {
		return watchInterval, err
	}
	// An install that changes only the product does not restart the monitor.
	slot, err := installed.InUse(w.m)
	if err != nil || len(slot.Release.Charts) == 0 {
		return watchInterval, err
	}
	if w.nodeIsLocked() {
		// The reconciler takes that lock too, and must not delay an edit by a whole interval.
		w.edited = edited
		return lockedInterval, nil
	}
	if w.setUpIsAtWork() {
		// This is safe beside a set-up that lives, since that holds the charts' lock while it changes them.
		return watchInterval, Undo(ctx, w.m, watchTimeout)
	}
	if len(edited) > 0 {
		err = withCluster(w.m, func(c *cluster) error {
			return machine.Briefly(ctx, func(ctx context.Context) error { return values.Save(ctx, w.m, c.store, edited...) })
		})
	}
	if err == nil {
		err = Apply(ctx, w.m, Request{Caller: Monitor, Slot: slot, Timeout: watchTimeout})
	}
	return watchInterval, err
}

// nodeIsLocked reports whether an install, for one, is at work.
func (w *watcher) nodeIsLocked() bool {
	held, err := w.m.TryLock(machine.NodeLock)
	if err == nil {
		held.Close()
	}
	return err != nil
}

// setUpIsAtWork reports whether set-up is going to apply the charts, once the node is ready for them.
func (w *watcher) setUpIsAtWork() bool {
	if outcome, _ := state.ReadOutcome(w.m); outcome.Phase == state.Finished || outcome.Phase == state.Failed {
		w.setUpSeen = time.Time{}
		return false
	}
	if w.setUpSeen.IsZero() {
		w.setUpSeen = w.m.Clock.Now()
	}
	return w.m.Clock.Now().Sub(w.setUpSeen) < setUpsTurn
}
