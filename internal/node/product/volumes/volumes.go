// Package volumes keeps a pod of the built-in storage from starting without its data, and names the data that is missing.
package volumes

import (
	"context"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/state"
)

// nodeAnnotation is where the provisioner notes a volume's node.
const nodeAnnotation = "local.path.provisioner/selected-node"

// Volume is a folder on one node that a claim is bound to.
type Volume = state.Volume

func isBuiltin(pv *corev1.PersistentVolume) bool {
	return pv.Annotations[builtin.ProvisionedBy] == builtin.Provisioner && pv.Spec.NodeAffinity != nil
}

// bound returns those of the built-in storage that have a claim.
func bound(all []corev1.PersistentVolume) (volumes []Volume) {
	for _, pv := range all {
		if !isBuiltin(&pv) || pv.Spec.ClaimRef == nil || pv.Status.Phase == corev1.VolumeReleased {
			continue
		}
		v := Volume{Claim: pv.Spec.ClaimRef.Namespace + "/" + pv.Spec.ClaimRef.Name, Node: pv.Annotations[nodeAnnotation]}
		if pv.Spec.Local != nil {
			v.Path = pv.Spec.Local.Path
		} else if pv.Spec.HostPath != nil {
			v.Path = pv.Spec.HostPath.Path
		}
		if !slices.Contains(volumes, v) {
			volumes = append(volumes, v)
		}
	}
	return volumes
}

// List returns the cluster's volumes.
func List(ctx context.Context, admin *kube.Client) ([]Volume, error) {
	all, err := kube.Of[corev1.PersistentVolume](admin, "").All(ctx, metav1.ListOptions{})
	return bound(all), err
}

// ClaimsOf returns a pod's claims, each as NAMESPACE/NAME.
func ClaimsOf(pod *corev1.Pod) (claims []string) {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			claims = append(claims, pod.Namespace+"/"+volume.PersistentVolumeClaim.ClaimName)
		} else if volume.Ephemeral != nil {
			claims = append(claims, pod.Namespace+"/"+pod.Name+"-"+volume.Name)
		}
	}
	return claims
}

// OfPods returns the volumes that a node's pods use, which are all that its kubelet may read.
func OfPods(ctx context.Context, kubelet *kube.Client, node string) ([]Volume, error) {
	pods, err := kubelet.Pods("").All(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return nil, err
	}
	var all []corev1.PersistentVolume
	for _, pod := range pods {
		for _, full := range ClaimsOf(&pod) {
			name := path.Base(full)
			var pv *corev1.PersistentVolume
			claim, err := kube.Of[corev1.PersistentVolumeClaim](kubelet, pod.Namespace).Find(ctx, name)
			if claim != nil && claim.Spec.VolumeName != "" {
				pv, err = kube.Of[corev1.PersistentVolume](kubelet, "").Find(ctx, claim.Spec.VolumeName)
			}
			// A pod can outlast its claim, and the kubelet's right to it.
			if pv != nil {
				all = append(all, *pv)
			} else if err != nil && !apierrors.IsForbidden(err) {
				return nil, err
			}
		}
	}
	return bound(all), nil
}
