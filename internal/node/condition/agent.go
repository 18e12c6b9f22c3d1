package condition

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/kube"
)

// agentIsStale reports whether this node's network agent has yet to be replaced by one with the cluster's settings.
// It is ready meanwhile, and after a restart of the API server its kubelet may take long to learn of the change.
func (s *Subject) agentIsStale(ctx context.Context) (stale bool) {
	// An API server that does not answer is for other conditions to report.
	_ = s.withAPI(ctx, func(ctx context.Context, admin *kube.Client) error {
		set, err := admin.DaemonSets(metav1.NamespaceSystem).Get(ctx, builtin.AgentName, metav1.GetOptions{})
		if err != nil || set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
			return err
		}
		pods, err := admin.Pods(metav1.NamespaceSystem).All(ctx, metav1.ListOptions{
			LabelSelector: builtin.PodLabel + "=" + builtin.AgentName, FieldSelector: "spec.nodeName=" + s.Node.Name,
		})
		stale = slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return !slices.Equal(agentCommand(pod.Spec), agentCommand(set.Spec.Template.Spec))
		})
		return err
	})
	return stale
}

// agentCommand goes by the container's name, since a webhook may have added others.
func agentCommand(pod corev1.PodSpec) []string {
	for _, container := range pod.Containers {
		if container.Name == builtin.AgentName {
			return container.Command
		}
	}
	return nil
}
