package rollout

import (
	"context"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"hyperpack/internal/node/auth/rotation"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/charts"
)

const leaseName = charts.RolloutLease

// lock keeps out a rollout from another control plane. The Lease never expires, since a slow node's upgrade
// may take any time. If this node holds it already, an earlier run has left it.
func (r *run) lock(ctx context.Context) error {
	return r.asAdmin(ctx, func(ctx context.Context, admin *kube.Client) error {
		// Both restart the control planes, and the reconcilers that rotate would rest.
		if keys, err := rotation.Read(ctx, admin); err != nil {
			return err
		} else if keys.UnderWay() {
			return machine.Permanent(keys.Busy())
		}
		leases := admin.Leases(metav1.NamespaceSystem)
		lease, err := leases.Find(ctx, leaseName)
		switch {
		case err == nil && lease == nil:
			_, err = leases.Create(ctx, &coordinationv1.Lease{
				ObjectMeta: metav1.ObjectMeta{Name: leaseName},
				Spec:       coordinationv1.LeaseSpec{HolderIdentity: &r.own.Name, AcquireTime: new(metav1.NewMicroTime(r.m.Clock.Now()))},
			}, metav1.CreateOptions{})
		case err == nil && holder(lease) != r.own.Name:
			err = machine.Permanent(fmt.Errorf("a rollout from %s is under way, or was interrupted; run this command there, "+
				"or if that node is lost, first run `kubectl -n kube-system delete lease %s`", holder(lease), leaseName))
		}
		return err
	})
}

func (r *run) unlock(ctx context.Context) {
	if err := r.asAdmin(ctx, func(ctx context.Context, admin *kube.Client) error {
		leases := admin.Leases(metav1.NamespaceSystem)
		if lease, err := leases.Find(ctx, leaseName); lease == nil || holder(lease) != r.own.Name {
			return err
		}
		return leases.Remove(ctx, leaseName)
	}); err != nil {
		r.m.Notef("warning: %v; run `kubectl -n kube-system delete lease %s`", err, leaseName)
	}
}

func holder(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }
