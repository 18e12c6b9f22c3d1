package monitor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
)

// keepShutDownPods deals with the pods that a kubelet has ended for good at a shutdown. Left alone, a
// ReplicaSet's would pile up with each reboot, and one with no controller would never run again.
func keepShutDownPods(ctx context.Context, m *machine.Machine) {
	const pause = 30 * time.Second
	m.Repeat(ctx, "replacing the pods that a shutdown ended", pause, pause, func() error {
		return kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error { return replaceShutDownPods(ctx, m, admin) })
	})
}

func replaceShutDownPods(ctx context.Context, m *machine.Machine, admin *kube.Client) error {
	ended, err := machine.Ask(ctx, func(ctx context.Context) ([]corev1.Pod, error) {
		return admin.Pods("").All(ctx, metav1.ListOptions{FieldSelector: "status.phase!=Running,status.phase!=Pending"})
	})
	failures := []error{err}
	for _, pod := range slices.DeleteFunc(ended, func(pod corev1.Pod) bool { return !endedByShutdown(&pod) }) {
		// Other controllers remove theirs, and a Job's are its record.
		switch owner := metav1.GetControllerOf(&pod); {
		case owner != nil && (owner.Kind == "ReplicaSet" || owner.Kind == "ReplicationController"):
			failures = append(failures, machine.Briefly(ctx, func(ctx context.Context) error { return admin.Pods(pod.Namespace).Remove(ctx, pod.Name) }))
		case owner == nil && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways && len(pod.Finalizers) == 0:
			if err := createAgain(ctx, m, admin, &pod); err != nil {
				failures = append(failures, fmt.Errorf("the pod %s/%s: %w", pod.Namespace, pod.Name, err))
			}
		}
	}
	return errors.Join(failures...)
}

func endedByShutdown(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && (pod.Status.Reason == "NodeShutdown" ||
		slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.DisruptionTarget && c.Reason == corev1.PodReasonTerminationByKubelet && strings.Contains(c.Message, "node shutdown")
		}))
}

// createAgain replaces a pod by its copy, once its node is back.
func createAgain(ctx context.Context, m *machine.Machine, admin *kube.Client, pod *corev1.Pod) error {
	// Between the delete and the create there is no pod, so a monitor that is told to stop finishes both.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	if node, err := admin.Nodes().Find(ctx, pod.Spec.NodeName); node == nil || kube.NotReady(node) != nil {
		return err
	}
	pods := admin.Pods(pod.Namespace)
	again := &corev1.Pod{Spec: pod.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: pod.Name, Labels: pod.Labels, Annotations: pod.Annotations, OwnerReferences: pod.OwnerReferences,
	}}
	again.Spec.EphemeralContainers = nil
	// The old pod stays if admission would refuse its copy. That comes before the name is found to be taken.
	if _, err := pods.Create(ctx, again, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); !apierrors.IsAlreadyExists(err) {
		return err
	}
	err := pods.Delete(ctx, pod.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		// Another control plane was first.
		return nil
	} else if err != nil {
		return err
	}
	m.Notef("creating the pod %s/%s again, which a shutdown ended", pod.Namespace, pod.Name)
	return m.Poll(ctx, time.Minute, func(ctx context.Context) error {
		_, err := pods.Create(ctx, again, metav1.CreateOptions{})
		return err
	})
}
