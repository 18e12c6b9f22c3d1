package rollout

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/testkit/fakeapi"
)

const databaseSet = "/apis/apps/v1/namespaces/shop/statefulsets/db"

func podOf(kind, name, node string, ready bool) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name + "-" + node}, Spec: corev1.PodSpec{NodeName: node}}
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, Controller: new(true)}}
	if ready {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	return pod
}

func (w *world) scale(replicas int32) {
	w.api.PutAt(databaseSet, appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{Replicas: &replicas}})
}

// withDatabase has a pod of one StatefulSet on each worker. Once a is drained, its pods go, and drained is called before each call.
func withDatabase(t *testing.T, drained func(*world)) *world {
	w := newWorld(t, older, "cp1", "a", "b")
	w.scale(2)
	leaving := []fakeapi.Object{podOf("StatefulSet", "db", "a", true), podOf("Job", "ends", "a", true)}
	w.api.Put(append(leaving, podOf("StatefulSet", "db", "b", true), podOf("ReplicaSet", "never-worked", "a", false))...)
	w.before = func() error {
		if slices.Contains(w.events, "drain a") {
			w.api.Delete(leaving...)
			drained(w)
		}
		return nil
	}
	return w
}

func TestTheNextNodeIsNotDrainedUntilTheLastOnesPodsAreBack(t *testing.T) {
	var waited int
	w := withDatabase(t, func(w *world) {
		if strings.Contains(w.Said(), "a: waiting for its pods to be back: StatefulSet shop/db has 1 of 2 ready") {
			waited++
		}
		if waited == 10 {
			w.events = append(w.events, "back")
		}
		w.api.Put(podOf("StatefulSet", "db", "a", waited >= 10))
	})
	must(t, w.rollOut(t.Context()))
	w.wantEvents("backup, drain cp1, install cp1, drain a, install a, back, drain b, install b")
	w.wantTidy()
}

func TestPodsThatDoNotReturnStopItEachTimeItIsRun(t *testing.T) {
	for name, goOn := range map[string]func(*world){
		"they are back": func(w *world) { w.api.Put(podOf("StatefulSet", "db", "a", true)) },
		"scaled down":   func(w *world) { w.scale(1) },
		"deleted":       func(w *world) { w.api.DeleteAt(databaseSet) },
		"given up":      func(w *world) { w.edit("a", func(node *corev1.Node) { delete(node.Annotations, awaitedKey) }) },
	} {
		t.Run(name, func(t *testing.T) {
			// The pod cannot even be made, as when a quota refuses it.
			w := withDatabase(t, func(*world) {})
			for _, events := range []string{"backup, drain cp1, install cp1, drain a, install a", ""} {
				wantError(t, w.rollOut(t.Context()), "the pods that left a are not back: StatefulSet shop/db has 1 of 2 ready.")
				w.wantEvents(events)
			}
			goOn(w)
			must(t, w.rollOut(t.Context()))
			w.wantEvents("drain b, install b")
			w.wantTidy()
		})
	}
}

func TestItEndsOnlyWhenTheLastNodesPodsAreBack(t *testing.T) {
	w := newWorld(t, older, "cp1", "a")
	w.before = func() error {
		w.api.Put(podOf("DaemonSet", "logs", "a", !slices.Contains(w.events, "install a")))
		return nil
	}
	wantError(t, w.rollOut(t.Context()), "2 nodes run "+patch+", but the pods that left a are not back: DaemonSet shop/logs has 0 of 1")
}
