package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"hyperpack/internal/node/kube"
)

// A Node has the annotation awaitedKey from before it is drained until its pods are back. So a rollout that is
// run again, from any node, waits for them too.
const (
	awaitedKey   = "hyperkube/awaited-pods"
	awaitedPatch = `{"metadata":{"annotations":{"` + awaitedKey + `":%s}}}`
)

// workload is a controller that had a ready pod on a node.
type workload struct {
	Namespace  string `json:"namespace"`
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	// Ready is how many ready pods it had in the cluster. One that was broken before holds no rollout up.
	Ready int `json:"ready"`
}

func (w workload) owns(pod corev1.Pod) bool {
	owner := metav1.GetControllerOf(&pod)
	return owner != nil && pod.Namespace == w.Namespace && owner.Kind == w.Kind && owner.Name == w.Name
}

// count returns how many of its pods are ready, and how many more are on their way.
func (w workload) count(pods []corev1.Pod) (ready, starting int) {
	for _, pod := range pods {
		switch {
		case !w.owns(pod):
		case isReady(pod):
			ready++
		case pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed:
			starting++
		}
	}
	return ready, starting
}

func isReady(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func awaitedOn(node *corev1.Node) (awaited []workload) {
	// What cannot be read is not waited for.
	if json.Unmarshal([]byte(node.Annotations[awaitedKey]), &awaited) != nil {
		return nil
	}
	return awaited
}

func (r *run) listPods(ctx context.Context, namespace, selector string) (pods []corev1.Pod, err error) {
	err = r.asAdmin(ctx, func(_ context.Context, admin *kube.Client) error {
		// A large cluster's pods take longer than one try's deadline.
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		pods, err = admin.Pods(namespace).All(ctx, metav1.ListOptions{FieldSelector: selector})
		return err
	})
	return pods, err
}

// podsOf returns the pods in the workloads' namespaces.
func (r *run) podsOf(ctx context.Context, workloads []workload) (map[string][]corev1.Pod, error) {
	pods := map[string][]corev1.Pod{}
	for _, w := range workloads {
		if _, listed := pods[w.Namespace]; listed {
			continue
		}
		var err error
		if pods[w.Namespace], err = r.listPods(ctx, w.Namespace, ""); err != nil {
			return nil, err
		}
	}
	return pods, nil
}

// recordWorkloads records on a Node what its drain is about to take away, beside what an earlier drain took.
func (r *run) recordWorkloads(ctx context.Context, node corev1.Node) error {
	here, err := r.listPods(ctx, "", "spec.nodeName="+node.Name)
	if err != nil {
		return err
	}
	awaited := awaitedOn(&node)
	for _, pod := range here {
		owner := metav1.GetControllerOf(&pod)
		// A static pod's owner is its Node, and the install waits for those that are the release's.
		if owner != nil && owner.Kind != "Node" && isReady(pod) && !slices.ContainsFunc(awaited, func(w workload) bool { return w.owns(pod) }) {
			awaited = append(awaited, workload{Namespace: pod.Namespace, APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name})
		}
	}
	pods, err := r.podsOf(ctx, awaited)
	if err != nil || len(awaited) == 0 {
		return err
	}
	for i, w := range awaited {
		ready, _ := w.count(pods[w.Namespace])
		awaited[i].Ready = max(w.Ready, ready)
	}
	text, err := json.Marshal(awaited)
	if err != nil {
		return err
	}
	return r.setAwaited(ctx, node.Name, strconv.Quote(string(text)))
}

func (r *run) setAwaited(ctx context.Context, node, value string) error {
	return r.asAdmin(ctx, func(ctx context.Context, admin *kube.Client) error {
		return admin.Nodes().Merge(ctx, node, fmt.Sprintf(awaitedPatch, value))
	})
}

// awaitWorkloads returns when the pods are back that were drained from any node but next.
func (r *run) awaitWorkloads(ctx context.Context, next string) error {
	seen, err := r.observe(ctx)
	if err != nil {
		return err
	}
	for _, node := range seen.nodes {
		if node.Name == next || node.Annotations[awaitedKey] == "" || r.skips(node) {
			continue
		}
		if err := r.awaitPodsOf(ctx, node); err != nil {
			return err
		}
		if err := r.setAwaited(ctx, node.Name, "null"); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) awaitPodsOf(ctx context.Context, node corev1.Node) error {
	const interval = 3 * time.Second
	for start, said := r.m.Clock.Now(), false; ; said = true {
		short, err := r.shortOfPods(ctx, awaitedOn(&node))
		if err != nil || len(short) == 0 {
			return err
		}
		list := strings.Join(short, "; ")
		if r.m.Clock.Now().Sub(start) >= r.DrainTimeout {
			return fmt.Errorf("the pods that left %[1]s are not back: %[2]s. Fix those, raise --drain-timeout from %[3]s, "+
				"or give them up with `kubectl annotate node %[1]s %[4]s-`", node.Name, list, r.DrainTimeout, awaitedKey)
		}
		if !said {
			r.say(node.Name)("waiting for its pods to be back: " + list)
		}
		if err := r.m.Clock.Sleep(ctx, interval); err != nil {
			return err
		}
	}
}

// shortOfPods describes each workload that has fewer ready pods than it had, and still wants.
func (r *run) shortOfPods(ctx context.Context, workloads []workload) (short []string, err error) {
	pods, err := r.podsOf(ctx, workloads)
	if err != nil {
		return nil, err
	}
	for _, w := range workloads {
		ready, starting := w.count(pods[w.Namespace])
		// Another kind, such as a Job that has ended, wants as many as it has made.
		wanted := ready + starting
		if ready < w.Ready {
			if wanted, err = r.replicas(ctx, w, wanted); err != nil {
				return nil, err
			}
		}
		if wanted = min(wanted, w.Ready); ready < wanted {
			short = append(short, fmt.Sprintf("%s %s/%s has %d of %d ready", w.Kind, w.Namespace, w.Name, ready, wanted))
		}
	}
	return short, nil
}

// replicas returns how many pods a controller wants: 0 if it is gone, and fallback for a kind that does not say.
func (r *run) replicas(ctx context.Context, w workload, fallback int) (wanted int, err error) {
	resource, scalable := map[string]string{
		"apps/v1 ReplicaSet": "replicasets", "apps/v1 StatefulSet": "statefulsets", "v1 ReplicationController": "replicationcontrollers",
	}[w.APIVersion+" "+w.Kind]
	if !scalable {
		return fallback, nil
	}
	var controller struct{ Spec struct{ Replicas int } }
	err = r.asAdmin(ctx, func(ctx context.Context, admin *kube.Client) error {
		group := schema.FromAPIVersionAndKind(w.APIVersion, w.Kind).GroupVersion()
		data, err := admin.REST(group).Get().Namespace(w.Namespace).Resource(resource).Name(w.Name).
			SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
		if err != nil {
			return kube.IgnoreNotFound(err)
		}
		return json.Unmarshal(data, &controller)
	})
	return controller.Spec.Replicas, err
}
