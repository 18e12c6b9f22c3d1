package rollout

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const databaseSet = "/apis/apps/v1/namespaces/shop/statefulsets/db"

func podOf(kind, name, node string, ready bool) (pod corev1.Pod) {
	pod.Namespace, pod.Spec.NodeName = "shop", node
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, Controller: new(true)}}
	if ready {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	return pod
}

func (w *world) scale(replicas int) {
	w.put(databaseSet, struct{ Spec struct{ Replicas int } }{struct{ Replicas int }{replicas}})
}

// withDatabase has a pod of one StatefulSet on each worker. Once a is drained, its pod is what replace says.
func withDatabase(t *testing.T, replace func(w *world) []corev1.Pod) *world {
	w := newWorld(t, older, "cp1", "a", "b")
	w.scale(2)
	stays := []corev1.Pod{podOf("StatefulSet", "db", "b", true), podOf("ReplicaSet", "never-worked", "a", false)}
	w.pods = append(slices.Clone(stays), podOf("StatefulSet", "db", "a", true), podOf("Job", "ends", "a", true))
	w.before = func() error {
		if slices.Contains(w.events, "drain a") {
			w.pods = append(slices.Clone(stays), replace(w)...)
		}
		return nil
	}
	return w
}

func TestTheNextNodeIsNotDrainedUntilTheLastOnesPodsAreBack(t *testing.T) {
	var waited int
	w := withDatabase(t, func(w *world) []corev1.Pod {
		if strings.Contains(w.Said(), "a: waiting for its pods to be back: StatefulSet shop/db has 1 of 2 ready") {
			waited++
		}
		if waited == 10 {
			w.events = append(w.events, "back")
		}
		return []corev1.Pod{podOf("StatefulSet", "db", "a", waited >= 10)}
	})
	must(t, w.rollOut(t.Context()))
	w.wantEvents("backup, drain cp1, install cp1, drain a, install a, back, drain b, install b")
	delete(w.objects, databaseSet)
	w.wantTidy()
}

func TestPodsThatDoNotReturnStopItEachTimeItIsRun(t *testing.T) {
	for name, goOn := range map[string]func(*world){
		"they are back": func(w *world) { w.pods = append(w.pods, podOf("StatefulSet", "db", "a", true)) },
		"scaled down":   func(w *world) { w.scale(1) },
		"deleted":       func(w *world) { delete(w.objects, databaseSet) },
		"given up":      func(w *world) { w.edit("a", func(node *corev1.Node) { delete(node.Annotations, awaitedKey) }) },
	} {
		t.Run(name, func(t *testing.T) {
			// The pod cannot even be made, as when a quota refuses it.
			w := withDatabase(t, func(*world) []corev1.Pod { return nil })
			for _, events := range []string{"backup, drain cp1, install cp1, drain a, install a", ""} {
				wantError(t, w.rollOut(t.Context()), "the pods that left a are not back: StatefulSet shop/db has 1 of 2 ready.")
				w.wantEvents(events)
			}
			goOn(w)
			must(t, w.rollOut(t.Context()))
			w.wantEvents("drain b, install b")
			delete(w.objects, databaseSet)
			w.wantTidy()
		})
	}
}

func TestItEndsOnlyWhenTheLastNodesPodsAreBack(t *testing.T) {
	w := newWorld(t, older, "cp1", "a")
	w.pods = []corev1.Pod{podOf("DaemonSet", "logs", "a", true)}
	w.before = func() error {
		w.pods[0] = podOf("DaemonSet", "logs", "a", !slices.Contains(w.events, "install a"))
		return nil
	}
	wantError(t, w.rollOut(t.Context()), "2 nodes run "+patch+", but the pods that left a are not back: DaemonSet shop/logs has 0 of 1")
}
