// Package upgrade moves a machine from one release to another, and back if the new one does not work.
package upgrade

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/bundle"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/installed"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/record"
)

// DefaultTimeout is how long a node gets to become healthy.
const DefaultTimeout = 4 * time.Minute

// Upgrader changes the release below one root. The caller holds that root's lock.
type Upgrader struct {
	Machine *machine.Machine
	Store   *installed.Store
	// Image says that the machine is only a mounted image, so nothing is run or loaded.
	Image bool
	// Timeout is how long the new release gets to become healthy.
	Timeout time.Duration
	// Force goes back a minor version although the stored data is newer.
	Force bool
	// Log gets the progress of each release's own `node configure`.
	Log io.Writer
}

func (u *Upgrader) live() bool { return !u.Image && u.Machine.HasSystemd() }

// Install puts the bundle's release in use, and returns a line that says how the machine stands.
func (u *Upgrader) Install(ctx context.Context, b *bundle.Bundle) (string, error) {
	if arch := b.Platform().Arch; !u.Image && arch != runtime.GOARCH {
		return "", fmt.Errorf("the bundle is for %s and this machine is %s; use hyperkube-linux-%s.tar.zst", arch, runtime.GOARCH, runtime.GOARCH)
	}
	if err := u.Store.Settle(); err != nil {
		return "", err
	}
	if u.Store.Holds(&b.Description) {
		u.Machine.Notef("%s is already installed", b.Release.Tag)
		if err := u.Store.Align(); err != nil {
			return "", err
		}
		return u.activate(ctx, b.Release)
	}
	node, err := u.admit(ctx, b.Release)
	if errors.Is(err, record.ErrDataTooNew) && !u.Force {
		return "", fmt.Errorf("%w; if it was this node's previous release, use `hyperkube node rollback`", err)
	} else if err != nil && !errors.Is(err, record.ErrDataTooNew) {
		return "", err
	}
	if err := u.Store.Stage(ctx, b); err != nil {
		return "", err
	}
	return u.switchToStaged(ctx, node, "")
}

// Rollback puts the previous release back in use. With restore, the cluster's data goes back too, to
// what it was when that release was left.
func (u *Upgrader) Rollback(ctx context.Context, restore bool) (string, error) {
	if err := u.Store.Settle(); err != nil {
		return "", err
	}
	previous, err := u.Store.Previous()
	if errors.Is(err, installed.ErrEmpty) {
		return "", errors.New("there is no previous release: `hyperkube node install` has not replaced one on this machine")
	} else if err != nil {
		return "", err
	}
	node, err := u.admit(ctx, previous.Release)
	if err != nil && !errors.Is(err, record.ErrDataTooNew) {
		return "", err
	}
	snapshot := etcd.SnapshotOf(previous.ID)
	restorable := node != nil && node.RunsEtcd() && u.Machine.Exists(snapshot)
	switch {
	case restore && !restorable:
		return "", fmt.Errorf("there is no snapshot of etcd from %s on this node", previous.Release.Tag)
	case restore:
	case err == nil || u.Force:
		snapshot = ""
	case restorable:
		return "", fmt.Errorf("%w; --restore-snapshot also puts back the data from before the upgrade, and drops every change since", err)
	default:
		return "", fmt.Errorf("%w; restore etcd from your own backup, then add --force", err)
	}
	if err := u.Store.StagePrevious(); err != nil {
		return "", err
	}
	return u.switchToStaged(ctx, node, snapshot)
}

// admit checks that the machine may move to the release. It returns the node's record, if it has one,
// also beside ErrDataTooNew.
func (u *Upgrader) admit(ctx context.Context, release *releaseinfo.Release) (*record.Node, error) {
	if err := u.checkNotPackaged(ctx); err != nil {
		return nil, err
	}
	node, err := record.ReadIfAny(u.Machine)
	if err != nil || node == nil {
		return nil, err
	}
	if !node.ControlPlane && u.live() {
		if err := checkControlPlaneFirst(ctx, u.Machine, release); err != nil {
			return nil, err
		}
	}
	return node, node.Admits(release)
}

// checkNotPackaged leaves to a package manager the files that it owns.
func (u *Upgrader) checkNotPackaged(ctx context.Context) error {
	owned := "/" + installtree.DataDir + "/" + installtree.ContentsName
	if !u.Machine.Exists(owned) {
		return nil
	}
	for _, manager := range []struct {
		database string
		query    []string
	}{
		{"var/lib/dpkg", []string{"dpkg-query", "--admindir=" + u.Machine.Path("var/lib/dpkg"), "--search", owned}},
		{"var/lib/rpm", []string{"rpm", "--root=" + u.Machine.Root, "--query", "--file", owned}},
	} {
		if u.Machine.Exists(manager.database) {
			if _, err := u.Machine.Run(ctx, manager.query...); err == nil {
				return errors.New("hyperkube was installed here as a package; change its version with the package manager, or remove the package first")
			}
		}
	}
	return nil
}

// checkControlPlaneFirst refuses a kubelet that is newer than the API server, if that can be reached.
func checkControlPlaneFirst(ctx context.Context, m *machine.Machine, release *releaseinfo.Release) error {
	var server struct{ GitVersion string }
	if client, err := kube.FromFile(m, component.KubeletKubeconfig); err == nil {
		defer client.Close()
		_ = machine.Briefly(ctx, func(ctx context.Context) error { return client.Get(ctx, "/version", &server) })
	}
	if steps, _ := record.MinorSteps(server.GitVersion, release.Kubernetes); steps > 0 {
		return fmt.Errorf("the control plane runs %s, and a worker may not be newer; install %s there first", server.GitVersion, release.Kubernetes)
	}
	return nil
}
