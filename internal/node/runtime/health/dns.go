package health

import (
	"context"
	"errors"
	"net/http"

	appsv1 "k8s.io/api/apps/v1"

	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// ClusterDNS fails while CoreDNS is meant to run and does so on no node. It is for a control plane.
func ClusterDNS(ctx context.Context, m *machine.Machine) error {
	admin, err := kube.FromFile(m, pki.AdminKubeconfig(m))
	if err != nil {
		return err
	}
	defer admin.Close()
	var deployment appsv1.Deployment
	switch err := admin.Get(ctx, "/apis/apps/v1/namespaces/kube-system/deployments/"+CoreDNS, &deployment); {
	case kube.Refused(err, http.StatusNotFound):
		return nil
	case err != nil:
		return err
	case deployment.Status.ReadyReplicas > 0 || deployment.Spec.Replicas != nil && *deployment.Spec.Replicas == 0:
		return nil
	}
	return errors.New("no pod of CoreDNS is ready")
}
