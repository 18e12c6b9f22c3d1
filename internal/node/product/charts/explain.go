package charts

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
)

// explain says why a workload is not ready: by a pod's own log if it has one, or else by the latest warning.
func (c *cluster) explain(ctx context.Context, w workload) string {
	line, log := w.String()+" keeps restarting", ""
	if w.unready != "" {
		line = w.String() + " is not ready: " + w.unready
	}
	// Without the API server's answer, the line still says what it can.
	_ = machine.Briefly(ctx, func(ctx context.Context) error {
		pod, status := worstContainer(w.pods)
		if pod == nil {
			line += c.lastWarning(ctx, w.Namespace, w.Name)
			return nil
		}
		line += "; the pod " + pod.Name + describe(pod, status)
		if status != nil {
			log = c.logOf(ctx, pod, status)
		}
		if log == "" {
			line += c.lastWarning(ctx, pod.Namespace, pod.Name)
		}
		return nil
	})
	if line = health.Quote(c.hide(line)); log != "" {
		line += ". Its log ends:" + quote(c.hide(log))
	}
	return line
}

// worstContainer returns the container that best explains a failure. Its status is nil for a pod that has not started.
func worstContainer(pods []corev1.Pod) (*corev1.Pod, *corev1.ContainerStatus) {
	for _, matches := range []func(corev1.ContainerStatus) bool{
		hasCrashed,
		func(s corev1.ContainerStatus) bool { return !s.Ready },
		func(s corev1.ContainerStatus) bool { return s.RestartCount > 0 },
	} {
		for i := range pods {
			statuses := slices.Concat(pods[i].Status.InitContainerStatuses, pods[i].Status.ContainerStatuses)
			if j := slices.IndexFunc(statuses, matches); j >= 0 {
				return &pods[i], &statuses[j]
			}
		}
	}
	if i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return !isReady(&pod) }); i >= 0 {
		return &pods[i], nil
	}
	return nil, nil
}

func describe(pod *corev1.Pod, status *corev1.ContainerStatus) string {
	if status == nil {
		return " is " + string(pod.Status.Phase)
	}
	text, end := " has the container "+status.Name, status.State.Terminated
	if end == nil {
		end = status.LastTerminationState.Terminated
	}
	switch waiting := status.State.Waiting; {
	case end != nil:
		return text + strings.TrimSuffix(fmt.Sprintf(", which exited with %d (%s) and was restarted %d times: %s",
			end.ExitCode, end.Reason, status.RestartCount, end.Message), ": ")
	case waiting != nil:
		return text + strings.TrimSuffix(fmt.Sprintf(", which waits in %s: %s", waiting.Reason, waiting.Message), ": ")
	}
	return text + ", which runs but is not ready"
}

// logOf returns the end of a container's log: of its last run, if it has been started again since.
func (c *cluster) logOf(ctx context.Context, pod *corev1.Pod, status *corev1.ContainerStatus) string {
	restarted := status.State.Running != nil && status.LastTerminationState.Terminated != nil
	// The kubelet may have removed the one run or not yet started the other.
	for _, previous := range []bool{restarted, !restarted} {
		log, err := c.api.Raw(ctx, fmt.Sprintf("/api/v1/namespaces/%s/pods/%s/log?container=%s&previous=%t&tailLines=%d&limitBytes=65536",
			pod.Namespace, pod.Name, status.Name, previous, quotedLines))
		if err == nil && len(log) > 0 && !strings.HasPrefix(string(log), "unable to retrieve container logs") {
			return string(log)
		}
	}
	return ""
}

func (c *cluster) lastWarning(ctx context.Context, namespace, name string) string {
	events, _ := c.api.Events(namespace).All(ctx, metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.name=" + name})
	if len(events) == 0 {
		return ""
	}
	return ": " + slices.MaxFunc(events, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }).Message
}
