package volumecopy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/volumes"
	"hyperpack/internal/node/state"
)

// Finish puts the volumes in place whose nodes can take them now, and restarts their pods.
func Finish(ctx context.Context, m *machine.Machine) error {
	return withRestorer(ctx, m, func(r *restorer) error { return r.finish(ctx) })
}

// FinishHeld is Finish for the rollout that holds the volumes.
func FinishHeld(ctx context.Context, m *machine.Machine) error {
	return withLockedRestorer(ctx, m, func(r *restorer) error {
		for _, v := range r.all {
			v.Held = false
		}
		// Once one is in place, the others must follow, whatever becomes of the rollout.
		if err := r.save(); err != nil {
			return err
		}
		return r.finish(ctx)
	})
}

func withLockedRestorer(ctx context.Context, m *machine.Machine, do func(*restorer) error) error {
	lock, err := m.WaitForLock(ctx, RestoreLock)
	if err != nil {
		return err
	}
	defer lock.Close()
	return withRestorer(ctx, m, do)
}

// Watch finishes a restore for the nodes that come later, and one that was cut short.
func Watch(ctx context.Context, m *machine.Machine) {
	m.Repeat(ctx, "restoring volumes", 5*time.Second, 30*time.Second, func() error { return watchRound(ctx, m) })
}

func watchRound(ctx context.Context, m *machine.Machine) error {
	if !state.RestoringVolumesFile.Exists(m) || state.RestoringFile.Exists(m) {
		return nil
	}
	return withLockedRestorer(ctx, m, func(r *restorer) error {
		if !state.RolloutFile.Exists(m) {
			r.discard(ctx, func(v *state.RestoringVolume) bool { return v.Held })
		}
		return r.finish(ctx)
	})
}

// discard gives volumes up. Their backup still has them.
func (r *restorer) discard(ctx context.Context, which func(*state.RestoringVolume) bool) {
	for _, v := range r.all {
		if !which(v) {
			continue
		}
		if r.drop(v); v.Stage != state.VolumeStaged {
			continue
		}
		if _, err := r.call(ctx, v.Node, opDiscard, nil, folderOf(v)); err != nil {
			r.m.Notef("warning: %s keeps %s, which you can remove: %v", v.Node, folderOf(v).in(stagedDir), err)
		}
	}
}

func (r *restorer) finish(ctx context.Context) (failures error) {
	var bound []volumes.Volume
	if err := r.ask(ctx, func(ctx context.Context, admin *kube.Client) (err error) {
		bound, err = volumes.List(ctx, admin)
		return err
	}); err != nil {
		return fmt.Errorf("listing the volumes: %w", err)
	}
	// Whoever deletes a claim wants to start empty.
	r.discard(ctx, func(v *state.RestoringVolume) bool {
		return !slices.Contains(bound, volumes.Volume{Claim: v.Claim, Node: v.Node, Path: v.Path})
	})
	byNode := map[string][]*state.RestoringVolume{}
	for _, v := range r.all {
		if v.Stage == state.VolumeSpooled && machine.Briefly(ctx, func(ctx context.Context) error { return r.ping(ctx, v.Node) }) == nil {
			failures = errors.Join(failures, r.unspool(ctx, v), r.save())
		}
	}
	for _, v := range r.all {
		if !v.Held {
			byNode[v.Node] = append(byNode[v.Node], v)
		}
	}
	// A pod must not start with some of its volumes from the backup, and some from later.
	maps.DeleteFunc(byNode, func(_ string, all []*state.RestoringVolume) bool {
		return slices.ContainsFunc(all, func(v *state.RestoringVolume) bool { return v.Stage == "" || v.Stage == state.VolumeSpooled })
	})
	var placed []*state.RestoringVolume
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		if err := r.place(ctx, node, byNode[node]); err != nil {
			failures = errors.Join(failures, err)
		} else {
			placed = append(placed, byNode[node]...)
		}
	}
	return errors.Join(failures, r.restartPods(ctx, placed))
}

func (r *restorer) place(ctx context.Context, node string, all []*state.RestoringVolume) error {
	var folders []folder
	for _, v := range all {
		folders = append(folders, folderOf(v))
	}
	answers, err := r.call(ctx, node, opPlace, nil, folders...)
	for i, v := range all {
		if note(v, state.VolumePlaced, err) == nil && answers[i].Aside != "" {
			r.m.Notef("the former data of %s is in %s on %s", v.Claim, answers[i].Aside, node)
		}
	}
	if err != nil {
		return fmt.Errorf("putting the volumes in place on %s: %w", node, err)
	}
	return r.save()
}

// Pending has a sentence for each volume that a restore has yet to put in place, with what to do.
func Pending(m *machine.Machine) (lines []string, err error) {
	all, err := state.RestoringVolumesFile.Read(m)
	for _, v := range all {
		line := "the volume of " + v.Claim + " is not back yet"
		if v.Problem != "" {
			line += ": " + v.Problem
		}
		switch {
		case v.Held:
			continue
		case v.Stage == "":
			line += "; then run `" + backup.RestoreCommand(state.LastBackup{File: v.Backup, Encrypted: v.Encrypted}, "--volumes", "--claim", v.Claim) + "`"
		default:
			line += "; it then follows by itself"
		}
		lines = append(lines, line)
	}
	return lines, err
}
