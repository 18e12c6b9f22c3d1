package upgrade

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"

	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/preupgrade"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/feature"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// switchRunningNode moves a node to the staged release, or else leaves it running on the old one.
func (u *Upgrader) switchRunningNode(ctx context.Context, v *move) (string, error) {
	if err := u.prepareMove(ctx, v); err != nil {
		return "", errors.Join(err, u.Store.Revert())
	}
	old, next := v.names()
	if failed, err := u.goForward(ctx, v); err != nil {
		return "", fmt.Errorf("switching to %s failed: %w; %w", next, err, u.goBack(context.WithoutCancel(ctx), v, failed))
	}
	if err := u.Store.Commit(); err != nil {
		return "", fmt.Errorf("%s is running, but %s is not yet kept for a rollback: %w; run this command again", next, old, err)
	}
	// Only now is the release before the last one off the disk.
	current, err := u.Store.Current()
	if err == nil {
		err = u.keepOnlyImagesOf(ctx, current)
	}
	if err != nil {
		u.Machine.Notef("warning: the images of older releases are not deleted: %v", err)
	}
	// Set-up itself brings another revision of one version to kubeadm's servers.
	if version := v.Next.Release.Version; desired.ProfileOf(v.Node).ByKubeadm && v.Node.ControlPlane && version != v.Old.Release.Version {
		u.Machine.Notef("kubeadm manages the control plane: run `%s`", kubeadmUpgrade(version))
	}
	result := next + " is installed and running"
	if command := u.rollbackCommand(ctx); command != "" {
		result += fmt.Sprintf("; `%s` returns to %s", command, old)
	}
	if v.productOnly() {
		// A snapshot from when that release was last left would pass for one from now.
		return result, os.RemoveAll(u.Machine.Path(v.saved()))
	}
	if v.Restore != "" && v.saves() {
		result += "; the data that the snapshot replaced is in " + v.saved()
	}
	return result, u.Machine.Apply(ctx,
		optional{[]machine.Action{etcd.Prune{Keep: v.saved()}}, "remove them from " + state.SnapshotDir + " to free the space"})
}

// prepareMove does all that can fail while the old release still runs.
func (u *Upgrader) prepareMove(ctx context.Context, v *move) error {
	if err := u.check(ctx, v); err != nil {
		return err
	}
	offers, err := u.dryRun(ctx, v.Next)
	if err != nil {
		return err
	}
	if !v.productOnly() {
		v.Gate = u.openGate(ctx, v)
	} else if len(v.Next.Release.Charts) > 0 && reflect.DeepEqual(v.Old.Release.Charts, v.Next.Release.Charts) {
		v.Gate = gate{timeout: u.Timeout, product: judgesProduct(ctx, u.Machine, v.Next)}
	}
	if v.Flags = u.ValuesFlags; offers[feature.HeadStart] && !v.productOnly() {
		v.Flags = append([]string{"--" + feature.HeadStart}, v.Flags...)
	}
	if _, err := u.loadImages(ctx, v.Next); err != nil {
		return err
	}
	// The images have taken room.
	return u.check(ctx, v)
}

// rollbackCommand returns the command that would return to the previous release, or "" if that would be refused.
func (u *Upgrader) rollbackCommand(ctx context.Context) string {
	previous, err := u.Store.Previous()
	if err != nil || checkFeatures(ctx, u.Machine, previous) != nil {
		return ""
	}
	seen, err := u.observe(ctx)
	if err != nil {
		return ""
	}
	switch err := seen.admits(previous.Release); {
	case err == nil:
		return "hyperkube node rollback"
	case errors.Is(err, state.ErrDataTooNew) && !seen.Shared && etcd.Find(u.Machine, previous) != "":
		return "hyperkube node rollback --restore-snapshot"
	}
	return ""
}

// restoreInPlace is a rollback's second half, where a package, a system extension or a failed upgrade has done the first.
func (u *Upgrader) restoreInPlace(ctx context.Context, node *state.Node) (string, error) {
	slot, err := u.Store.Current()
	if err != nil {
		return "", err
	}
	v := &move{Node: node, Old: slot, Next: slot, Restore: etcd.Find(u.Machine, slot)}
	if !u.live() || node == nil || !node.RunsEtcd() || v.Restore == "" {
		return "", fmt.Errorf("there is no snapshot of etcd from %s on this node; "+
			"to undo the upgrade of a package or a system extension, first put the older one back", slot.Release.Name())
	}
	if err := u.check(ctx, v); err != nil {
		return "", err
	}
	if failed, err := u.goForward(ctx, v); failed == trying && err != nil {
		return "", fmt.Errorf("the data is restored, but %s: %w; see `hyperkube node status`", slot.Release.Name(), err)
	} else if err != nil {
		// The installed set-up may refuse the data as it is, so the servers start as they were.
		_, restart := v.resume()
		return "", errors.Join(err, u.Machine.Apply(context.WithoutCancel(ctx), restart...))
	}
	return fmt.Sprintf("%s runs on its earlier data; the newer data is in %s", slot.Release.Name(), v.saved()), nil
}

// check observes what a move depends on, and refuses one that cannot work.
func (u *Upgrader) check(ctx context.Context, v *move) (err error) {
	m := u.Machine
	v.Force, v.Timeout, v.store, v.log = u.Force, u.Timeout, u.Store, u.Log
	if v.Units, err = m.ShowUnits(ctx, v.unitNames()...); err != nil || v.productOnly() {
		return err
	}
	if v.Shared = v.Node.RunsEtcd() && etcd.HasPeers(m); v.Shared {
		v.Peers = observePeers(ctx, m)
		v.Needs, err = preupgrade.Needs(m, v.Node)
	} else if v.Node.RunsEtcd() {
		v.Newer = freeName(m, etcd.Member(v.Node.EtcdDataDir)+".failed-upgrade-"+m.Clock.Now().UTC().Format("20060102T150405Z"))
		v.Needs, err = etcd.Needs(m, v.Node.EtcdDataDir, v.Restore)
	}
	if err != nil {
		return err
	}
	if err := v.check(); err != nil {
		return fmt.Errorf("nothing was stopped or changed: %w", err)
	}
	return nil
}

// freeName does not rely on the clock, which on some machines starts afresh at each boot.
func freeName(m *machine.Machine, base string) string {
	name := base
	for i := 2; m.Exists(name); i++ {
		name = fmt.Sprint(base, "-", i)
	}
	return name
}

func (u *Upgrader) goForward(ctx context.Context, v *move) (stage, error) {
	for reached, actions := range v.forward() {
		if err := u.Machine.Apply(ctx, actions...); err != nil {
			return stage(reached), err
		}
	}
	return trying, nil
}

// goBack leaves the servers running, on the old release if it can. Its error describes the result.
func (u *Upgrader) goBack(ctx context.Context, v *move, failed stage) error {
	m := u.Machine
	old, _ := v.names()
	if failed != trying || !v.raisesCluster() {
		m.Notef("going back to %s", old)
	}
	backErr := m.Apply(ctx, v.back(failed)...)
	if backErr != nil {
		backErr = errors.Join(backErr, u.Store.FinishPending())
	}
	first, second := v.resume()
	runErr := m.Apply(ctx, first...)
	if runErr != nil {
		runErr = m.Apply(ctx, second...)
	}
	inUse, err := u.Store.Current()
	if err != nil {
		return errors.Join(backErr, runErr, err)
	}
	return fmt.Errorf("%w%s", describeOutcome(inUse, v, backErr, runErr), u.dataNote(v, failed, inUse.ID == v.Old.ID, runErr == nil))
}

// dataNote says what a failed move has done to the cluster's data, and where its other copy is.
func (u *Upgrader) dataNote(v *move, failed stage, back, healthy bool) string {
	switch {
	case failed != trying:
	case v.backsUp():
		return "\nThe cluster's data stays as it is. The backup from before is " + preupgrade.BackupOf(v.Old.Release.Tag)
	case !v.saves() || !back:
	case u.Machine.Exists(v.Newer):
		return fmt.Sprintf("\nThe cluster's data is back as it was before. What was written under %s is kept in %s; "+
			"remove that when you no longer need it", v.Next.Release.Name(), v.Newer)
	case healthy:
		return "\nThe cluster's data stays as it is, with all that was written meanwhile"
	default:
		return "\nThe cluster's data stays as it is. If that is at fault, " +
			"`hyperkube node rollback --restore-snapshot --keep-release` puts back the data from before"
	}
	return ""
}

func describeOutcome(inUse *installed.Slot, v *move, backErr, runErr error) error {
	old, next := v.names()
	switch {
	case inUse.ID != v.Old.ID && v.raisesCluster():
		return fmt.Errorf("the node stays on %s, since no other member is known to run etcd %s, which cannot read what %s has stored; "+
			"see `hyperkube node status`, and install a fixed release", next, v.Node.Etcd, inUse.Release.Etcd)
	case inUse.ID != v.Old.ID:
		command := "hyperkube node rollback"
		if v.saves() {
			command += " --restore-snapshot"
		}
		return fmt.Errorf("and so did going back to %s: %w; the servers were started on %s; fix that, and run `%s`",
			old, backErr, next, command)
	case runErr != nil:
		return fmt.Errorf("the node is back on %s, but %w; see `hyperkube node status`", old, errors.Join(runErr, backErr))
	case backErr != nil:
		return fmt.Errorf("the node is back on %s, but: %w", old, backErr)
	}
	return fmt.Errorf("the node is back on %s", old)
}

// kubeadmUpgrade returns kubeadm's command. Its checks of CoreDNS fail in a cluster to which it has not deployed one.
func kubeadmUpgrade(version string) string {
	return "kubeadm upgrade apply " + version + " --ignore-preflight-errors=CoreDNSUnsupportedPlugins,CoreDNSMigration"
}
