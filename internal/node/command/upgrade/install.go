// Package upgrade moves a machine from one release to another, and back if the new one does not work.
package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/delta"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/preupgrade"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/release/feature"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/release/trust"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/runtime/images"
	"hyperpack/internal/node/state"
)

// Upgrader changes a machine's release. The caller holds that machine's lock.
type Upgrader struct {
	Machine *machine.Machine
	Store   *installed.Store
	// Image says that the machine is only a mounted image, so nothing is run or loaded.
	Image bool
	// Timeout is handed to the new release's set-up.
	Timeout time.Duration
	// Force goes back a minor version although the stored data is newer.
	Force bool
	// KeepRelease makes a rollback restore only the data, to what it was when the release in use was last left.
	KeepRelease bool
	// NewKubeEnv says that the caller will configure the node, so a kube-env that failed is not tried first.
	NewKubeEnv bool
	// ValuesFlags hand the site's values to the new release's set-up.
	ValuesFlags []string
	// Log gets the progress of each release's own `node configure`.
	Log io.Writer
}

func (u *Upgrader) live() bool { return !u.Image && u.Machine.HasSystemd() }

// Install puts the bundle's release in use, and returns a line that describes the result.
// The keys come into force if the release does.
func (u *Upgrader) Install(ctx context.Context, b *bundle.Bundle, keys trust.Policy) (string, error) {
	if arch := b.Platform().Arch; !u.Image && arch != runtime.GOARCH {
		return "", errWrongArch(arch)
	}
	if _, err := u.recover(ctx); err != nil {
		return "", err
	}
	if u.Store.Holds(&b.Description) {
		u.Machine.Notef("%s is already installed", b.Release.Name())
		if err := u.Store.Align(); err != nil {
			return "", err
		}
		return u.activate(ctx)
	}
	seen, err := u.observe(ctx)
	if err == nil {
		err = u.stage(ctx, seen, b)
	}
	if err == nil {
		err = u.Store.StageKeys(u.Machine, keys)
	}
	if err != nil {
		return "", err
	}
	return u.switchToStaged(ctx, &move{Node: seen.Node, Installs: true})
}

// recover ends an install that was interrupted, and reports whether that has put the earlier release back.
func (u *Upgrader) recover(ctx context.Context) (reverted bool, err error) {
	if reverted, err = u.Store.Recover(u.Machine); err == nil && reverted && u.live() {
		err = u.Machine.Apply(ctx, reload, optional{[]machine.Action{configure{timeout: u.Timeout, log: u.Log}}, "see `hyperkube node status`"})
	}
	return reverted, err
}

// stage unpacks a release, unless the machine may not move to it.
func (u *Upgrader) stage(ctx context.Context, seen machineState, b *bundle.Bundle) error {
	// The release that a delta needs is the most useful thing to say of it.
	if err := cmp.Or(u.Store.HasBase(b), u.admit(seen, b)); err != nil {
		return err
	}
	if b.Delta != nil {
		u.Machine.Notef("rebuilding %s from %s", b.Release.Name(), b.Delta.From.Name)
		defer debug.SetGCPercent(debug.SetGCPercent(delta.GCPercent))
	}
	return u.Store.Stage(ctx, b)
}

// admit refuses what it can without unpacking a release.
func (u *Upgrader) admit(seen machineState, b *bundle.Bundle) error {
	if err := seen.admitsInstall(b.Release, u.Force); err != nil {
		return err
	}
	current, _ := u.Store.Current()
	previous, _ := u.Store.Previous()
	for _, slot := range []*installed.Slot{current, previous} {
		if slot == nil {
			continue
		}
		if err := slot.CheckVersion(b.Release, b.ID); err != nil {
			return err
		}
	}
	return u.checkRoom(seen.Node, b.Size, current == nil || !installed.OnlyProductDiffers(current.Release, b.Release))
}

// checkRoom comes before the release is unpacked, which must not fill the disk under a running etcd.
func (u *Upgrader) checkRoom(node *state.Node, size int64, savesData bool) error {
	if !u.live() || node == nil || !node.RunsEtcd() {
		return nil
	}
	if err := u.Store.CheckWritable(); err != nil {
		return err
	}
	const dir = "/" + installtree.DataDir
	space, err := u.Machine.Space(dir)
	var needs []etcd.Need
	if err == nil && savesData {
		needs, err = preupgrade.Needs(u.Machine, node)
	}
	if err != nil {
		return err
	}
	return etcd.CheckRoom(append(needs, etcd.Need{For: "the release", Dir: dir, Bytes: size, Space: space}))
}

// Rollback puts the previous release back in use. With restore, the cluster's data goes back too, to
// what it was when that release was left.
func (u *Upgrader) Rollback(ctx context.Context, restore bool) (string, error) {
	if reverted, err := u.recover(ctx); err != nil || reverted {
		return "the interrupted install is undone", err
	}
	seen, err := u.observe(ctx)
	if err != nil {
		return "", err
	}
	previous, err := u.Store.Previous()
	switch none := errors.Is(err, installed.ErrEmpty); {
	case restore && seen.Shared:
		return "", errHasPeers
	case restore && (none || seen.Packaged || u.KeepRelease):
		return u.restoreInPlace(ctx, seen.Node)
	case seen.Packaged:
		return "", errPackaged
	case none:
		return "", errors.New("there is no previous release: `hyperkube node install` has not replaced one on this machine")
	case err != nil:
		return "", err
	}
	snapshot, err := seen.admitsRollback(previous.Release, etcd.Find(u.Machine, previous), restore, u.Force)
	if err != nil {
		return "", err
	}
	if snapshot != "" && !u.live() {
		return "", errors.New("a snapshot is restored only on a machine that was booted with systemd")
	}
	if err := u.Store.StagePrevious(); err != nil {
		return "", err
	}
	return u.switchToStaged(ctx, &move{Node: seen.Node, Restore: snapshot})
}

// switchToStaged takes the machine to the staged release. It fills in the move's slots.
func (u *Upgrader) switchToStaged(ctx context.Context, v *move) (_ string, err error) {
	isNode := u.live() && v.Node != nil
	if v.Next, err = u.Store.Staged(); err == nil && isNode {
		err = checkFeatures(ctx, u.Machine, v.Next)
	}
	if err != nil {
		return "", errors.Join(err, u.Store.Revert())
	}
	if v.Old, _ = u.Store.Current(); isNode && v.Old != nil && !leftToKubeadm(v.Node, v.Next.Release) {
		return u.switchRunningNode(ctx, v)
	}
	if isNode {
		_, err = u.dryRun(ctx, v.Next)
	}
	if err == nil && u.live() {
		_, err = u.loadImages(ctx, v.Next)
	}
	if err == nil {
		err = u.Store.Switch()
	}
	if err != nil {
		return "", errors.Join(err, u.Store.Revert())
	}
	if err := u.Store.Commit(); err != nil {
		return "", err
	}
	return u.activate(ctx)
}

// dryRun has the staged release check the kube-env and the site's values, and returns what it offers.
func (u *Upgrader) dryRun(ctx context.Context, next *installed.Slot) (feature.Set, error) {
	args := append([]string{next.Binary, "node", "configure", "--dry-run", "--release-dir=" + next.Dir}, u.ValuesFlags...)
	output, err := u.Machine.Run(ctx, args...)
	if err != nil {
		return nil, fmt.Errorf("%s cannot run this node, so nothing was changed: %w", next.Release.Name(), err)
	}
	return feature.Parse(output), nil
}

// loadImages returns no loader on a machine whose runtime is yet to be installed or started.
func (u *Upgrader) loadImages(ctx context.Context, slot *installed.Slot) (*images.Loader, error) {
	runtime, err := cri.ChosenWith(u.Machine, slot.Platform().Runtime != nil)
	if errors.Is(err, cri.ErrNoRuntime) || err == nil && !u.Machine.Exists(runtime.Endpoint.Socket()) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	loader, err := images.NewLoader(u.Machine, runtime)
	if err == nil {
		_, err = loader.Load(ctx, archivesOf(slot))
	}
	if err == nil {
		err = u.Machine.Apply(ctx, syncDisks{})
	}
	return loader, err
}

func archivesOf(slot *installed.Slot) []images.Archive {
	return images.OfRelease(slot.Platform(), slot.Dir, slot.Binary)
}

// activate runs the set-up of the installed release, or arranges for it to run.
func (u *Upgrader) activate(ctx context.Context) (string, error) {
	slot, err := u.Store.Current()
	if err != nil {
		return "", err
	}
	m, release, result := u.Machine, slot.Release, slot.Release.Name()+" is installed"
	if !u.live() {
		return result + "; the machine sets itself up when it boots with a " + component.KubeEnvFile, nil
	}
	if err := m.Apply(ctx, reload); err != nil {
		return "", err
	}
	node, err := state.ReadIfAny(m)
	switch {
	case err != nil:
		return "", err
	case node != nil && leftToKubeadm(node, release):
		return fmt.Sprintf("%s; now run `%s` (on further control-plane nodes, `kubeadm upgrade node`), "+
			"then `hyperkube node configure`", result, kubeadmUpgrade(release.Version)), nil
	case u.NewKubeEnv && m.Exists(component.KubeEnvFile):
	case m.Exists(component.KubeEnvFile):
		if err = m.Apply(ctx, configure{u.Timeout, u.Log, u.ValuesFlags}); err != nil {
			err = fmt.Errorf("%s, but set-up failed; it is tried again every 10 s", result)
		} else if judgesProduct(ctx, m, slot) {
			err = awaitProduct(ctx, m, u.Timeout)
		}
		result += " and running"
	default:
		err = u.keepOnlyImagesOf(ctx, slot)
		if !u.NewKubeEnv {
			result += "; the node sets itself up when " + component.KubeEnvFile + " appears"
		}
	}
	units, showErr := m.ShowUnits(ctx, installtree.StartUnit, installtree.ConfigureUnit)
	return result, errors.Join(err, showErr, m.Apply(ctx, syncDisks{}, awaitKubeEnv(units)))
}

func awaitKubeEnv(units map[string]machine.Unit) machine.Action {
	for _, name := range []string{installtree.StartUnit, installtree.ConfigureUnit} {
		if units[name].Masked {
			return machine.Warning(name + " is masked, so run `hyperkube node configure` yourself")
		}
	}
	return machine.Systemctl{Verb: "start", Units: []string{installtree.StartUnit}}
}

func (u *Upgrader) keepOnlyImagesOf(ctx context.Context, current *installed.Slot) error {
	loader, err := u.loadImages(ctx, current)
	if err != nil || loader == nil {
		return err
	}
	return loader.Retire(ctx, archivesOf(current))
}
