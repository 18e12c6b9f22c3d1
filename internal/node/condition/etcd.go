package condition

import (
	"context"
	"errors"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/etcd/upkeep"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
)

// probeEtcd makes a write. An etcd that is full answers every health check.
func probeEtcd(ctx context.Context, s *Subject) Finding {
	if s.Node.EtcdDataDir == "" {
		return probeOutsideEtcd(ctx, s)
	}
	found, err := machine.Ask(ctx, func(ctx context.Context) (upkeep.Health, error) { return upkeep.Probe(ctx, s.Machine) })
	switch {
	case err != nil && s.isDown(component.Etcd):
		// "servers" says why.
		return Finding{}
	case err != nil:
		return failure("etcd takes no write: "+health.Quote(err.Error()), "see etcd's log, and that its disk works and is not overloaded")
	case found.Failed:
		return failure(found.Detail, found.Remedy)
	case found.Remedy != "":
		return warning(found.Detail, found.Remedy)
	}
	return passed("%s", found.Detail)
}

// probeOutsideEtcd writes through the API server, since the node cannot tell how much room the operator's etcd has.
func probeOutsideEtcd(ctx context.Context, s *Subject) Finding {
	err := s.withAPI(ctx, func(ctx context.Context, admin *kube.Client) error {
		leases := admin.Leases(metav1.NamespaceSystem)
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: trialName + "-" + s.Node.Name}}
		_, err := leases.Create(ctx, lease, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			// An interrupted run left it, or another is under way.
			err = nil
		}
		return errors.Join(err, leases.Remove(ctx, lease.Name))
	})
	switch {
	case err == nil:
		return passed("takes writes")
	case s.isDown(component.APIServer):
		return Finding{}
	}
	return failure("the cluster stores no change: "+health.Quote(err.Error()),
		"see that the cluster's etcd has a quorum and room; `etcdctl alarm list` there says if it is full")
}

// isDown reports whether one of this node's servers has no process, or keeps exiting.
func (s *Subject) isDown(name string) bool {
	return slices.ContainsFunc(s.servers(), func(server health.State) bool { return server.Name == name && (!server.Up || server.Looping()) })
}
