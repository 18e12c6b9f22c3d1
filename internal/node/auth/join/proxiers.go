package join

import (
	"context"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// proxiersKey is in the cluster-info of a cluster that keeps the binding below.
const proxiersKey = "hyperkube.node-proxiers"

func proxiers() *rbacv1.ClusterRoleBinding {
	return clusterBinding("node-proxiers", "system:node-proxier")
}

// SyncProxiers gives kube-proxy's rights to each Node that exists, and to no other. A certificate cannot
// be revoked, so this is how a worker's kube-proxy loses them. A cluster with no such binding gets none.
func SyncProxiers(ctx context.Context, admin *kube.Client) error {
	if found, err := admin.FindObject(ctx, proxiers()); found == nil {
		return err
	}
	_, err := syncProxiers(ctx, admin)
	return err
}

// syncProxiers returns the version of the list of Nodes that it used.
func syncProxiers(ctx context.Context, admin *kube.Client) (string, error) {
	want := proxiers()
	// Read this before the Nodes, so that its version keeps an older list from replacing another control plane's newer one.
	have, err := kube.Of[rbacv1.ClusterRoleBinding](admin, "").Get(ctx, want.Name, metav1.GetOptions{})
	if kube.IgnoreNotFound(err) != nil {
		return "", err
	}
	names, version, err := admin.Nodes().Names(ctx, metav1.ListOptions{})
	if err != nil {
		return "", err
	}
	want.ResourceVersion = have.ResourceVersion
	for _, name := range names {
		want.Subjects = append(want.Subjects, subject(rbacv1.UserKind, nodeUser+name))
	}
	if slices.Equal(have.Subjects, want.Subjects) {
		return version, nil
	}
	if err := admin.ApplyObject(ctx, want); !apierrors.IsConflict(err) {
		return version, err
	}
	return syncProxiers(ctx, admin)
}

// KeepProxiers follows the Nodes as they come and go, until the context ends.
// It also deletes the token that early workers shared, when the last of them has a credential of its own.
func KeepProxiers(ctx context.Context, m *machine.Machine) {
	const afterFailure, betweenNodes, atLeastEvery = 2 * time.Second, 200 * time.Millisecond, time.Minute
	tokenIsGone := false
	m.Repeat(ctx, "keeping kube-proxy's rights in step with the Nodes", betweenNodes, afterFailure, func() error {
		return kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error {
			ctx, cancel := context.WithTimeout(ctx, 2*atLeastEvery)
			defer cancel()
			version, err := syncProxiers(ctx, admin)
			if err == nil && !tokenIsGone {
				tokenIsGone, err = dropSharedToken(ctx, admin, m.Clock.Now())
			}
			if err != nil {
				return err
			}
			return admin.Nodes().AwaitChange(ctx, metav1.ListOptions{ResourceVersion: version}, atLeastEvery, watch.Added, watch.Deleted)
		})
	})
}
