package join

import (
	"context"
	"net/http"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

const (
	// proxiersKey is in the cluster-info of a cluster that keeps the binding below.
	proxiersKey = "hyperkube.node-proxiers"
	nodesPath   = "/api/v1/nodes?"
)

func proxiers() object {
	return clusterBinding("node-proxiers", "system:node-proxier", rbacv1.Subject{})
}

// SyncProxiers gives kube-proxy's rights to each Node that exists, and to no other. A certificate cannot
// be revoked, so this is how a worker's kube-proxy loses them. A cluster with no such binding gets none.
func SyncProxiers(ctx context.Context, admin *kube.Client) error {
	if err := admin.Get(ctx, proxiers().path, &struct{}{}); kube.Refused(err, http.StatusNotFound) {
		return nil
	}
	_, err := syncProxiers(ctx, admin)
	return err
}

// syncProxiers returns the version of the list of Nodes that it went by.
func syncProxiers(ctx context.Context, admin *kube.Client) (string, error) {
	target := proxiers()
	// Read before the Nodes: then its version keeps an older list from replacing another control plane's newer one.
	var have rbacv1.ClusterRoleBinding
	if err := admin.Get(ctx, target.path, &have); err != nil && !kube.Refused(err, http.StatusNotFound) {
		return "", err
	}
	names, version, err := admin.Names(ctx, nodesPath)
	if err != nil {
		return "", err
	}
	want := target.body.(rbacv1.ClusterRoleBinding)
	want.ResourceVersion, want.Subjects = have.ResourceVersion, nil
	for _, name := range names {
		want.Subjects = append(want.Subjects, subject(rbacv1.UserKind, nodeUser+name))
	}
	if slices.Equal(have.Subjects, want.Subjects) {
		return version, nil
	}
	if err := admin.Apply(ctx, target.path, want); !kube.Refused(err, http.StatusConflict) {
		return version, err
	}
	return syncProxiers(ctx, admin)
}

// KeepProxiers follows the Nodes as they come and go, while this is a control plane, until the context ends.
// It also deletes the token that early workers shared, when the last of them has a credential of its own.
func KeepProxiers(ctx context.Context, m *machine.Machine) {
	const afterFailure, betweenNodes, atLeastEvery = 2 * time.Second, 200 * time.Millisecond, time.Minute
	tokenIsGone := false
	for told := ""; ctx.Err() == nil; {
		pause := afterFailure
		if node, _ := state.ReadIfAny(m); node != nil && node.ControlPlane && node.Mode != kubeenv.Kubeadm {
			err := kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error {
				ctx, cancel := context.WithTimeout(ctx, 2*atLeastEvery)
				defer cancel()
				version, err := syncProxiers(ctx, admin)
				if err == nil && !tokenIsGone {
					tokenIsGone, err = dropSharedToken(ctx, admin, m.Clock.Now())
				}
				if err != nil {
					return err
				}
				return admin.AwaitComingOrGoing(ctx, nodesPath, version, atLeastEvery)
			})
			if err == nil {
				pause, told = betweenNodes, ""
			} else if ctx.Err() == nil && told != err.Error() {
				told = err.Error()
				m.Notef("keeping kube-proxy's rights in step with the Nodes: %v", err)
			}
		}
		_ = m.Clock.Sleep(ctx, pause)
	}
}
