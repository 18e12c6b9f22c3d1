package volumecopy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/state"
)

const (
	stopPatience       = 5 * time.Minute
	revisionAnnotation = "deployment.kubernetes.io/revision"
)

// restartPods replaces the pods of volumes that are in place. Each has the former folder mounted for as long as it exists.
func (r *restorer) restartPods(ctx context.Context, placed []*state.RestoringVolume) error {
	var old []corev1.Pod
	has := func(pods []corev1.Pod, pod corev1.Pod) bool {
		return slices.ContainsFunc(pods, func(other corev1.Pod) bool { return other.UID == pod.UID })
	}
	for _, v := range placed {
		pods, err := r.podsOn(ctx, v.Node)
		if err != nil {
			return note(v, "", err)
		}
		for _, pod := range pods {
			if !uses(&pod, v.Volume) || has(old, pod) {
				continue
			}
			if old = append(old, pod); metav1.GetControllerOf(&pod) == nil && pod.DeletionTimestamp == nil {
				text, _ := json.Marshal(successor(pod)) // A Pod has nothing that JSON cannot hold.
				v.Pods = append(v.Pods, text)
			}
		}
	}
	if err := r.save(); err != nil {
		return err
	}
	for _, pod := range old {
		if err := r.ask(ctx, func(ctx context.Context, admin *kube.Client) error { return remove(ctx, admin, &pod) }); err != nil {
			return fmt.Errorf("restarting the pod %s/%s: %w", pod.Namespace, pod.Name, err)
		}
	}
	for _, pod := range old {
		if err := r.m.Poll(ctx, stopPatience, func(ctx context.Context) error {
			return r.asAdmin(func(admin *kube.Client) error {
				now, err := admin.Pods(pod.Namespace).Find(ctx, pod.Name)
				if now != nil && now.UID == pod.UID {
					return fmt.Errorf("the pod %s/%s does not stop, and has the former data", pod.Namespace, pod.Name)
				}
				return err
			})
		}); err != nil {
			return err
		}
	}
	var failures error
	for _, v := range placed {
		if err := note(v, state.VolumePlaced, r.makePods(ctx, v.Pods)); err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		r.drop(v)
		r.m.Notef("the volume of %s is back on %s", v.Claim, v.Node)
	}
	return failures
}

// successor returns the pod to make in place of one that has no controller.
func successor(pod corev1.Pod) *corev1.Pod {
	pod.Spec.EphemeralContainers = nil
	return &corev1.Pod{Spec: pod.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels, Annotations: pod.Annotations, OwnerReferences: pod.OwnerReferences,
	}}
}

func (r *restorer) makePods(ctx context.Context, pods []json.RawMessage) error {
	for _, text := range pods {
		var pod corev1.Pod
		if err := json.Unmarshal(text, &pod); err != nil {
			return err
		}
		if err := r.ask(ctx, func(ctx context.Context, admin *kube.Client) error {
			if _, err := admin.Pods(pod.Namespace).Create(ctx, &pod, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
				return err
			}
			return nil
		}); err != nil {
			return fmt.Errorf("making the pod %s/%s again: %w", pod.Namespace, pod.Name, err)
		}
	}
	return nil
}

// remove also ends a ReplicaSet that its Deployment has left. That would start the version again which has changed the data.
func remove(ctx context.Context, admin *kube.Client, pod *corev1.Pod) error {
	if owner := metav1.GetControllerOf(pod); owner != nil && owner.Kind == "ReplicaSet" {
		if err := removeIfSuperseded(ctx, admin, pod.Namespace, owner.Name); err != nil {
			return err
		}
	}
	err := admin.Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))})
	if apierrors.IsConflict(err) {
		return nil
	}
	return kube.IgnoreNotFound(err)
}

func removeIfSuperseded(ctx context.Context, admin *kube.Client, namespace, name string) error {
	set, err := admin.ReplicaSets(namespace).Find(ctx, name)
	if set == nil {
		return err
	}
	owner := metav1.GetControllerOf(set)
	if owner == nil || owner.Kind != "Deployment" {
		return nil
	}
	deployment, err := admin.Deployments(namespace).Find(ctx, owner.Name)
	if deployment == nil || deployment.Annotations[revisionAnnotation] == set.Annotations[revisionAnnotation] {
		return err
	}
	return admin.ReplicaSets(namespace).Remove(ctx, name)
}
