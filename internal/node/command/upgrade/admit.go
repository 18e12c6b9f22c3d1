package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

// machineState decides whether a machine may move to a release.
type machineState struct {
	// Packaged says that a package manager owns the release's files.
	Packaged bool
	// Node is nil on a machine that is not set up.
	Node *state.Node
	// APIVersion is that of a worker's control plane, if it answers.
	APIVersion string
	// RuntimeVersion is that of the node's container runtime, if it answers.
	RuntimeVersion string
	// Builtins are those that run here.
	Builtins []builtin.Name
	// Shared says that the node's etcd is one member of several.
	Shared bool
	// OwnPlugins says that the host has no CNI plugins but the release's.
	OwnPlugins bool
}

func (u *Upgrader) observe(ctx context.Context) (seen machineState, err error) {
	m := u.Machine
	seen.Packaged, seen.OwnPlugins, seen.Shared = installed.Packaged(ctx, m) != nil, podnet.UsesOwnPlugins(m), etcd.HasPeers(m)
	if settings, err := state.ReadSettings(m); err != nil {
		return seen, err
	} else if settings != nil {
		seen.Builtins = settings.Here
	}
	if seen.Node, err = state.ReadIfAny(m); err != nil || seen.Node == nil || !u.live() {
		return seen, err
	}
	if seen.RuntimeVersion, _ = machine.Ask(ctx, cri.Of(seen.Node).On(m).Version); seen.Node.ControlPlane {
		return seen, nil
	}
	_ = kube.As(m, component.KubeletKubeconfig, func(client *kube.Client) error {
		return machine.Briefly(ctx, func(ctx context.Context) (err error) {
			seen.APIVersion, err = client.Version(ctx)
			return err
		})
	})
	return seen, nil
}

var errPackaged = errors.New("hyperkube was installed here as a package; " +
	"change its version with the package manager, or remove the package first")

// admits refuses a move to the release. Only state.ErrDataTooNew can be overridden.
func (s machineState) admits(release *releaseinfo.Release) error {
	if s.Packaged {
		return errPackaged
	}
	if s.Node == nil {
		return nil
	}
	if err := cmp.Or(state.CheckSkew(s.APIVersion, release.Kubernetes), state.CheckRuntime(release, s.RuntimeVersion)); err != nil {
		return err
	}
	if err := builtin.CheckOffered(release.Tag, release.Components, s.Builtins); err != nil {
		return err
	}
	if s.OwnPlugins && !release.Has(component.CNIBridge) {
		return fmt.Errorf("release %s has no CNI plugins, and this host has none of its own; install containernetworking-plugins, "+
			"and run `hyperkube node configure`", release.Tag)
	}
	return s.Node.Admits(release)
}

func (s machineState) admitsInstall(release *releaseinfo.Release, force bool) error {
	err := s.admits(release)
	switch {
	case !errors.Is(err, state.ErrDataTooNew):
		return err
	case force:
		return nil
	case s.Shared:
		return fmt.Errorf("%w; %w", err, errHasPeers)
	}
	return fmt.Errorf("%w; if it was this node's previous release, use `hyperkube node rollback`", err)
}

// admitsRollback returns the snapshot to restore, if one is to be. found is the release's, or "".
func (s machineState) admitsRollback(release *releaseinfo.Release, found string, restore, force bool) (string, error) {
	err := s.admits(release)
	if err != nil && !errors.Is(err, state.ErrDataTooNew) {
		return "", err
	}
	restorable := s.Node != nil && s.Node.RunsEtcd() && found != ""
	switch {
	case restore && restorable:
		return found, nil
	case restore:
		return "", fmt.Errorf("there is no snapshot of etcd from %s on this node", release.Tag)
	case err == nil || force:
		return "", nil
	case s.Shared:
		return "", fmt.Errorf("%w; %w", err, errHasPeers)
	case restorable:
		return "", fmt.Errorf("%w; --restore-snapshot also puts back the data from before the upgrade, "+
			"and drops every change since", err)
	}
	return "", fmt.Errorf("%w; restore etcd from your own backup, then add --force", err)
}

// leftToKubeadm reports whether the kubelet must not yet be restarted, since it would then be newer
// than the control plane that kubeadm runs here.
func leftToKubeadm(node *state.Node, release *releaseinfo.Release) bool {
	steps, _ := state.MinorSteps(node.Kubernetes, release.Kubernetes)
	return desired.ProfileOf(node).ByKubeadm && node.ControlPlane && steps > 0
}
