package upgrade

import (
	"context"
	"errors"
	"fmt"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/cri"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/images"
	"hyperpack/internal/node/installed"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/record"
)

// switchToStaged takes the machine to the staged release, with the data in restore if that is not "".
func (u *Upgrader) switchToStaged(ctx context.Context, node *record.Node, restore string) (string, error) {
	next, err := u.Store.Staged()
	if err == nil && u.live() {
		err = u.rehearse(ctx, next, node)
	}
	if err != nil {
		return "", errors.Join(err, u.Store.Revert())
	}
	old, _ := u.Store.Current()
	if u.live() && node != nil && old != nil && !leftToKubeadm(node, next.Release) {
		return u.switchRunningNode(ctx, node, old, next, restore)
	}
	if err := u.Store.Switch(); err != nil {
		return "", errors.Join(err, u.Store.Revert())
	}
	if err := u.Store.Commit(); err != nil {
		return "", err
	}
	return u.activate(ctx, next.Release)
}

// leftToKubeadm reports whether the kubelet must not yet be restarted, since it would then be newer
// than the control plane that kubeadm runs here.
func leftToKubeadm(node *record.Node, release *releaseinfo.Release) bool {
	steps, _ := record.MinorSteps(node.Kubernetes, release.Kubernetes)
	return node.Mode == kubeenv.Kubeadm && node.ControlPlane && steps > 0
}

// rehearse does all that can fail while the old release still runs.
func (u *Upgrader) rehearse(ctx context.Context, next *installed.Slot, node *record.Node) error {
	if node != nil {
		dryRun := []string{next.Binary, "node", "configure", "--dry-run", "--release-dir=" + next.Dir}
		if _, err := u.Machine.Run(ctx, dryRun...); err != nil {
			return fmt.Errorf("%s cannot run this node, so nothing was changed: %w", next.Release.Tag, err)
		}
	}
	_, err := u.loadImages(ctx, next)
	return err
}

// loadImages returns no loader on a machine whose runtime is yet to be installed or started.
func (u *Upgrader) loadImages(ctx context.Context, slot *installed.Slot) (*images.Loader, error) {
	runtime, err := record.Runtime(u.Machine)
	if errors.Is(err, cri.ErrNoRuntime) || err == nil && !u.Machine.Exists(runtime.Endpoint.Socket()) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	loader, err := images.NewLoader(u.Machine, runtime)
	if err == nil {
		_, err = loader.Load(ctx, archivesOf(slot))
	}
	return loader, err
}

func archivesOf(slot *installed.Slot) []images.Archive {
	return images.OfRelease(slot.Platform(), slot.Dir, slot.Binary)
}

// activate brings a machine into line with the release that is installed on it.
func (u *Upgrader) activate(ctx context.Context, release *releaseinfo.Release) (string, error) {
	installed := release.Tag + " is installed"
	if !u.live() {
		return installed + "; the machine sets itself up when it boots with a " + component.KubeEnvFile, nil
	}
	if err := u.Machine.Units.Do(ctx, "daemon-reload"); err != nil {
		return "", err
	}
	node, err := record.ReadIfAny(u.Machine)
	switch {
	case err != nil:
		return "", err
	case node != nil && leftToKubeadm(node, release):
		return fmt.Sprintf("%s; now run `kubeadm upgrade apply %s` (on further control-plane nodes, `kubeadm upgrade node`), then `hyperkube node configure`", installed, release.Version), nil
	case u.Machine.Exists(component.KubeEnvFile):
		if err = u.configure(ctx); err != nil {
			err = fmt.Errorf("%s, but set-up failed; it is tried again every 10 s", installed)
		}
		installed += " and running"
	default:
		err = u.keepOnlyCurrentImages(ctx)
		installed += "; the node sets itself up when " + component.KubeEnvFile + " appears"
	}
	return installed, errors.Join(err, u.Machine.Units.Do(ctx, "start", installtree.StartUnit))
}

func (u *Upgrader) keepOnlyCurrentImages(ctx context.Context) error {
	current, err := u.Store.Current()
	if err != nil {
		return err
	}
	loader, err := u.loadImages(ctx, current)
	if err != nil || loader == nil {
		return err
	}
	return loader.Retire(ctx, archivesOf(current))
}

// configure runs the installed release's own set-up, since only that knows its flags and files.
func (u *Upgrader) configure(ctx context.Context) error {
	arguments := []string{"/" + installtree.Binary, "node", "configure", "--lock-held", "--timeout=" + u.Timeout.String()}
	_, err := u.Machine.Programs.Run(ctx, machine.Command{Args: arguments, Stderr: u.Log})
	return err
}

func (u *Upgrader) switchRunningNode(ctx context.Context, node *record.Node, old, next *installed.Slot, restore string) (string, error) {
	// If we are killed from here on, the monitor sees this and has the node started again.
	if _, err := u.Machine.WriteFile(record.InterruptedMark, nil, 0o644); err != nil {
		return "", errors.Join(err, u.Store.Revert())
	}
	// saved is set once there is a snapshot, and the data may change.
	var saved string
	err := func() error {
		if node.RunsEtcd() {
			u.Machine.Notef("stopping the control plane, and saving etcd's data in %s", etcd.SnapshotOf(old.ID))
			if err := u.stopServers(ctx, node); err != nil {
				return err
			}
			if err := etcd.Save(ctx, u.Machine, node.EtcdDataDir, etcd.SnapshotOf(old.ID)); err != nil {
				return err
			}
			saved = etcd.SnapshotOf(old.ID)
		}
		if restore != "" || u.Force {
			if err := u.rewind(ctx, node, restore, next.Release); err != nil {
				return err
			}
		}
		u.Machine.Notef("switching from %s to %s", old.Release.Tag, next.Release.Tag)
		if err := u.Store.Switch(); err != nil {
			return err
		}
		if err := u.Machine.Units.Do(ctx, "daemon-reload"); err != nil {
			return err
		}
		if u.configure(ctx) != nil {
			return errors.Join(ctx.Err(), errors.New("it did not become healthy"))
		}
		return nil
	}()
	if err != nil {
		u.Machine.Notef("going back to %s", old.Release.Tag)
		if backErr := u.goBack(context.WithoutCancel(ctx), old, saved); backErr != nil {
			return "", fmt.Errorf("switching to %s failed: %w; and so did going back to %s: %w; see `hyperkube node status`", next.Release.Tag, err, old.Release.Tag, backErr)
		}
		return "", fmt.Errorf("switching to %s failed: %w; the node is back on %s", next.Release.Tag, err, old.Release.Tag)
	}
	if err := u.Store.Commit(); err != nil {
		return "", err
	}
	if node.Mode == kubeenv.Kubeadm && node.ControlPlane {
		u.Machine.Notef("the control plane is kubeadm's to change: run `kubeadm upgrade apply %s`", next.Release.Version)
	}
	return fmt.Sprintf("%s is installed and running; `hyperkube node rollback` returns to %s", next.Release.Tag, old.Release.Tag), etcd.Prune(u.Machine, saved)
}

// rewind restores a snapshot, if there is one, and records whose data the node now holds.
func (u *Upgrader) rewind(ctx context.Context, node *record.Node, snapshot string, release *releaseinfo.Release) error {
	if snapshot != "" {
		u.Machine.Notef("restoring etcd's data from %s", snapshot)
		if err := etcd.Restore(ctx, u.Machine, snapshot, node.EtcdDataDir); err != nil {
			return err
		}
	}
	node.Kubernetes, node.Etcd = release.Kubernetes, release.Etcd
	return node.Write(u.Machine)
}

// goBack restores the data first: both releases can read the old data, so it is safe to be killed between.
func (u *Upgrader) goBack(ctx context.Context, old *installed.Slot, snapshot string) error {
	node, err := record.Read(u.Machine)
	if err != nil {
		return err
	}
	if _, err := u.Machine.WriteFile(record.InterruptedMark, nil, 0o644); err != nil {
		return errors.Join(err, u.Store.Revert())
	}
	if snapshot != "" {
		if err := u.stopServers(ctx, node); err != nil {
			return err
		}
	}
	if err := u.rewind(ctx, node, snapshot, old.Release); err != nil {
		return err
	}
	if err := u.Store.Revert(); err != nil {
		return err
	}
	if err := u.Machine.Units.Do(ctx, "daemon-reload"); err != nil {
		return err
	}
	// A limit chosen for the new release is no reason to give up on the old one.
	patient := *u
	patient.Timeout = max(u.Timeout, DefaultTimeout)
	return patient.configure(ctx)
}

// stopServers stops the components, etcd last. Workloads go on running.
func (u *Upgrader) stopServers(ctx context.Context, node *record.Node) error {
	ctx, cancel := context.WithTimeout(ctx, DefaultTimeout)
	defer cancel()
	stop := []string{"stop"}
	for _, server := range node.Servers {
		if server.Unit != "" {
			stop = append(stop, server.Unit)
		}
	}
	if err := u.Machine.Units.Do(ctx, stop...); err != nil {
		return err
	}
	runtime := node.Runtime().On(u.Machine)
	pods, err := runtime.Pods(ctx)
	if err != nil {
		return err
	}
	var clients []machine.Pod
	for _, server := range node.Servers {
		if server.Name != component.Etcd {
			clients = append(clients, node.PodsOf(pods, server.Name)...)
		}
	}
	if err := runtime.RemovePods(ctx, clients); err != nil {
		return err
	}
	return runtime.RemovePods(ctx, node.PodsOf(pods, component.Etcd))
}
