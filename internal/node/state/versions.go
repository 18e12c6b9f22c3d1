package state

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
)

// ErrDataTooNew marks a downgrade to a release that cannot read the cluster's data.
var ErrDataTooNew = errors.New("the stored data is newer")

// MinorSteps returns how many minor versions lie from one version to another, negative if backwards.
func MinorSteps(from, to string) (int, error) {
	a, err := version.ParseGeneric(from)
	if err != nil {
		return 0, err
	}
	b, err := version.ParseGeneric(to)
	if err != nil {
		return 0, err
	}
	const minorsInAMajor = 1000
	return (int(b.Major())-int(a.Major()))*minorsInAMajor + int(b.Minor()) - int(a.Minor()), nil
}

// CheckSkew refuses a kubelet that Kubernetes does not allow with this API server. A version that is
// not known passes.
func CheckSkew(apiServer, kubelet string) error {
	const mostOlder = 3
	switch steps, _ := MinorSteps(apiServer, kubelet); {
	case steps > 0:
		return fmt.Errorf("the control plane runs %s, and a worker may not be newer; "+
			"install %s there first, or %[1]s here", apiServer, kubelet)
	case steps < -mostOlder:
		return fmt.Errorf("the control plane runs %s, and %s is more than %d minor versions older; "+
			"install a newer release here", apiServer, kubelet, mostOlder)
	}
	return nil
}

// CheckRuntime refuses a containerd that the release's Kubernetes does not support. runtime is as a Node reports it,
// such as containerd://1.7.24~ds1. Another runtime, or one that is not known, passes.
func CheckRuntime(release *releaseinfo.Release, runtime string) error {
	name, has, _ := strings.Cut(runtime, "://")
	if steps, _ := MinorSteps(release.OldestContainerd, has); name != "containerd" || steps >= 0 {
		return nil
	}
	return fmt.Errorf("the host has containerd %s, and Kubernetes %s needs %s or later; upgrade containerd first",
		has, release.Kubernetes, release.OldestContainerd)
}

// RunsEtcd reports whether hyperkube, and not kubeadm or the operator, runs the cluster's etcd here.
func (n *Node) RunsEtcd() bool {
	_, runs := n.Server(component.Etcd)
	return runs
}

// Admits refuses a release that skips a minor version, or that is too old for the node's data.
func (n *Node) Admits(release *releaseinfo.Release) error {
	steps, err := MinorSteps(n.Kubernetes, release.Kubernetes)
	switch {
	case err != nil:
		return err
	case steps > 1 || steps < -1:
		return fmt.Errorf("this node runs %s, and %s skips a minor version; install each minor version in turn, "+
			"or start afresh with `hyperkube node reset`", n.Kubernetes, release.Kubernetes)
	case steps < 0 && n.ControlPlane:
		return fmt.Errorf("cannot downgrade from %s to %s: %w", n.Kubernetes, release.Kubernetes, ErrDataTooNew)
	case !n.RunsEtcd() || release.Etcd == "":
		return nil
	}
	if steps, err = MinorSteps(n.Etcd, release.Etcd); err == nil && steps < 0 {
		return fmt.Errorf("cannot downgrade etcd from %s to %s: %w", n.Etcd, release.Etcd, ErrDataTooNew)
	}
	return err
}
