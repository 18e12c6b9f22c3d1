package setup

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
)

// tokenRenewal is the time within which a kubelet replaces a pod's default token by itself.
const tokenRenewal = time.Hour

// findDeadTokens notes the pods that are older than their ServiceAccount. Their tokens name the UID of the one that was
// deleted, so the API server refuses them.
func (d *drift) findDeadTokens(ctx context.Context, admin *kube.Client, account metav1.Object) error {
	// If the account is dated in the future, a new pod would be older too.
	created := account.GetCreationTimestamp()
	if age := d.want.Now.Sub(created.Time); age < 0 || age > tokenRenewal {
		return nil
	}
	pods, err := admin.Pods(account.GetNamespace()).All(ctx, metav1.ListOptions{FieldSelector: "spec.serviceAccountName=" + account.GetName()})
	for _, pod := range pods {
		// Only these controllers replace a pod and count no failure.
		owner := metav1.GetControllerOf(&pod)
		if pod.CreationTimestamp.Before(&created) && pod.DeletionTimestamp == nil && hasToken(&pod.Spec) &&
			owner != nil && slices.Contains([]string{"ReplicaSet", "DaemonSet", "StatefulSet"}, owner.Kind) {
			d.deadTokens = append(d.deadTokens, pod)
		}
	}
	return err
}

func hasToken(pod *corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool {
		return v.Projected != nil &&
			slices.ContainsFunc(v.Projected.Sources, func(s corev1.VolumeProjection) bool { return s.ServiceAccountToken != nil })
	})
}

// replaceDeadTokens deletes the Pods. A restart would not do, since the kubelet keeps a token for as long as its Pod.
func (d *drift) replaceDeadTokens(ctx context.Context) error {
	if len(d.deadTokens) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, repairTimeout)
	defer cancel()
	return kube.As(d.machine, pki.AdminKubeconfig(d.machine), func(admin *kube.Client) (failed error) {
		for _, pod := range d.deadTokens {
			// Another control plane may have replaced a StatefulSet's pod already, under the same name.
			err := admin.Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
			if !apierrors.IsConflict(err) {
				failed = errors.Join(failed, kube.IgnoreNotFound(err))
			}
		}
		return failed
	})
}
