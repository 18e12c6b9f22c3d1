package monitor

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/etcd/damage"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

const (
	// slowTimer is the longest time between passes. It finds what has no event, such as a certificate's age.
	slowTimer = 10 * time.Minute
	// askInterval is how often a worker reads its cluster's settings, which it has no right to watch.
	askInterval = 30 * time.Second
)

// reconciler decides when a pass is due. The pass itself is `node reconcile`, in a unit of its own.
type reconciler struct {
	m *machine.Machine
	// last is the latest pass's result, and seen the fingerprint of the node from just before it.
	last state.Reconciler
	seen string
	due  time.Time
	// started is when the loop began, on both the wall clock and the one that is never set.
	started time.Time
	// events holds what the watches have seen.
	events events
	// repaired is when a pass last repaired something, or nil.
	repaired atomic.Pointer[time.Time]
}

func reconcile(ctx context.Context, m *machine.Machine) error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r := &reconciler{m: m, started: m.Clock.Now()}
	watching.Go(func() { r.followCluster(ctx) })
	networkEnded := make(chan error, 1)
	watching.Go(func() {
		var changes atomic.Int64
		networkEnded <- podnet.Watch(ctx, m, func() { r.events.set("network", fmt.Sprint(changes.Add(1))) })
	})
	var watched []state.ObjectName
	var stopWatches func()
	for {
		if err := r.passIfDue(ctx); err != nil && ctx.Err() == nil {
			return err
		}
		if objects := r.last.Inventory.Objects; stopWatches == nil || !slices.Equal(objects, watched) {
			if stopWatches != nil {
				stopWatches()
			}
			watched, stopWatches = objects, r.watchObjects(ctx, &watching, objects)
		}
		if m.Clock.Sleep(ctx, r.pause()) != nil {
			return nil // It was told to stop.
		}
		select {
		case err := <-networkEnded:
			if err != nil {
				return fmt.Errorf("watching the pods' network: %w", err)
			}
		default:
		}
	}
}

// pause is the time between looks. It is short for a minute after a repair, since damage comes in bursts.
func (r *reconciler) pause() time.Duration {
	if repaired := r.repaired.Load(); repaired != nil && r.m.Clock.Now().Sub(*repaired) < time.Minute {
		return time.Second
	}
	return tick
}

func (r *reconciler) passIfDue(ctx context.Context) error {
	m, current := r.m, r.fingerprint()
	if current == r.seen && m.Clock.Now().Before(r.due) {
		return nil
	}
	r.seen, r.due = current, m.Clock.Now().Add(time.Minute)
	unit, err := m.Units.Show(ctx, installtree.ReconcileUnit)
	switch {
	case err != nil:
		return err
	case unit.Masked:
		return state.ReconcilerFile.Write(m, state.Reconciler{Checked: m.Clock.Now(), Resting: unit.Name + " is masked"})
	case !unit.Exists && (m.Exists(state.InterruptedMark) || installed.Interrupted(m)):
		// The install has switched to an earlier release.
		if held, err := m.TryLock(machine.NodeLock); err == nil {
			held.Close()
			return m.Units.Do(ctx, "restart", "--no-block", installtree.ConfigureUnit)
		}
		return nil
	}
	start := m.Clock.Now()
	// This waits for the pass. One that set-up stops is not a failure.
	if err := m.Units.Do(ctx, "start", installtree.ReconcileUnit); err != nil && !desired.IsBusy(m) {
		return fmt.Errorf("%w; see `journalctl -u %s`", err, installtree.ReconcileUnit)
	}
	if r.last, err = state.ReconcilerFile.Read(m); err != nil {
		return err
	}
	for _, repair := range r.last.Repairs {
		if repair.Failures == 0 && !repair.Last.Before(start) {
			r.repaired.Store(new(m.Clock.Now()))
		}
	}
	// The record's times are the wall clock's, which may be set.
	wait := slowTimer
	if !r.last.Again.IsZero() {
		wait = min(wait, r.last.Again.Sub(m.Clock.Now()))
	}
	r.due = m.Clock.Now().Add(wait)
	return nil
}

// fingerprint changes when something that set-up made or reads does. It reads no file's content, and starts no program.
func (r *reconciler) fingerprint() string {
	var text strings.Builder
	inventory := r.last.Inventory
	marks := []string{state.InterruptedMark, installed.TrialFile, state.AppliedFile.Path}
	for _, path := range slices.Concat(marks, inventory.Files, inventory.Keys, inventory.Inputs) {
		if info, err := os.Stat(r.m.Path(path)); err == nil {
			fmt.Fprintln(&text, path, info.Size(), info.Sys().(*syscall.Stat_t).Ctim)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(inventory.Sysctls)) {
		text.WriteString(r.m.Text(render.SysctlPath(name)))
	}
	for _, own := range r.m.Kernel.Addresses() {
		if podnet.LeadsOut(own.Device) {
			fmt.Fprintln(&text, own)
		}
	}
	// This is how far the clock has been set, or has run while the machine slept.
	now := r.m.Clock.Now()
	fmt.Fprintln(&text, (now.Round(0).Sub(r.started) - now.Sub(r.started)).Round(time.Minute))
	return text.String() + r.events.String()
}

// followCluster notes what a worker must ask its cluster for, and a member of etcd that may need healing.
func (r *reconciler) followCluster(ctx context.Context) {
	for r.m.Clock.Sleep(ctx, askInterval) == nil {
		if news := desired.ClusterNews(ctx, r.m); news != "" {
			r.events.set("cluster", news)
		}
		if damage.Suspected(ctx, r.m) {
			r.events.set("etcd", r.m.Clock.Now().String())
		}
	}
}

// events holds the latest state that each watch has seen.
type events struct {
	mutex  sync.Mutex
	states map[string]string
}

func (e *events) set(source, state string) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if e.states == nil {
		e.states = map[string]string{}
	}
	e.states[source] = state
}

func (e *events) String() string {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	return fmt.Sprint(e.states)
}
