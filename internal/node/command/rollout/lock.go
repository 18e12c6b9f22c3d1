package rollout

import (
	"context"
	"fmt"
	"net/http"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

const (
	leases    = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
	leaseName = "hyperkube-rollout"
)

// lock keeps out a rollout from another control-plane node. The Lease never runs out: no wait is sure to be
// longer than a slow node's upgrade. One that this node holds is an earlier run's, since its unit is the only one.
func (r *run) lock(ctx context.Context) error {
	return r.ask(ctx, func(ctx context.Context, admin *kube.Client) error {
		holder, err := leaseHolder(ctx, admin)
		switch {
		case kube.Refused(err, http.StatusNotFound):
			return admin.Create(ctx, leases, coordinationv1.Lease{
				ObjectMeta: metav1.ObjectMeta{Name: leaseName},
				Spec:       coordinationv1.LeaseSpec{HolderIdentity: &r.own.Name, AcquireTime: new(metav1.NewMicroTime(r.m.Clock.Now()))},
			})
		case err != nil || holder == r.own.Name:
			return err
		}
		return machine.Permanent(fmt.Errorf("a rollout from %s is under way, or was cut short; run this there, "+
			"or if none runs there, first `kubectl -n kube-system delete lease %s`", holder, leaseName))
	})
}

func (r *run) unlock(ctx context.Context) {
	if err := r.ask(ctx, func(ctx context.Context, admin *kube.Client) error {
		holder, err := leaseHolder(ctx, admin)
		if kube.Refused(err, http.StatusNotFound) || err == nil && holder != r.own.Name {
			return nil
		} else if err != nil {
			return err
		}
		return admin.Delete(ctx, leases+"/"+leaseName)
	}); err != nil {
		r.m.Notef("warning: the Lease kube-system/%s stays, so the next rollout must be from this node: %v", leaseName, err)
	}
}

func leaseHolder(ctx context.Context, admin *kube.Client) (string, error) {
	var lease coordinationv1.Lease
	err := admin.Get(ctx, leases+"/"+leaseName, &lease)
	return ptr.Deref(lease.Spec.HolderIdentity, ""), err
}
