package charts

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// at returns a workload of one pod in this state.
func at(name string, ready bool, restarts int32, waiting string) workload {
	pod := podOf(&metav1.ObjectMeta{}, name, ready)
	status := &pod.Status.ContainerStatuses[0]
	if status.RestartCount = restarts; waiting != "" {
		status.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: waiting}}
	}
	w := workload{Ref: Ref{Name: name}, pods: []corev1.Pod{*pod}}
	w.count(1)
	return w
}

func TestVerdict(t *testing.T) {
	for name, test := range map[string]struct {
		state func(second int32) []workload
		// The verdict comes at this second, and blames this workload, or none.
		second  int32
		culprit string
	}{
		"ready": {func(int32) []workload { return []workload{at("app", true, 7, "")} }, 20, ""},
		"ready, then a crash loop": {func(s int32) []workload {
			return []workload{at("app", s%15 < 14, s/15, "")}
		}, 59, "app"},
		"one crash, which no look finds it down from": {func(s int32) []workload {
			return []workload{at("app", true, min(s/10, 1), "")}
		}, 70, ""},
		"restarts that no look finds it down from": {func(s int32) []workload { return []workload{at("app", true, s/10, "")} }, 70, "app"},
		"it crashes until its database is up": {func(s int32) []workload {
			return []workload{at("app", s >= 120, min(s/20, 6), ""), at("db", s >= 110, 0, "ContainerCreating")}
		}, 140, ""},
		"it goes on crashing once its database is up": {func(s int32) []workload {
			return []workload{at("app", false, s/20, ""), at("db", s >= 110, 0, "ContainerCreating")}
		}, 120, "app"},
		"no image":    {func(int32) []workload { return []workload{at("app", false, 0, "ImagePullBackOff")} }, 60, "app"},
		"no progress": {func(int32) []workload { return []workload{at("app", false, 0, "ContainerCreating")} }, 240, "app"},
		"slow progress": {func(s int32) []workload {
			return []workload{at("a", s >= 200, 0, "ContainerCreating"), at("b", s >= 400, 0, "ContainerCreating")}
		}, 420, ""},
	} {
		v, start := verdict{steady: steadyTime, limit: 4 * time.Minute}, time.Unix(1e9, 0)
		for second := int32(0); ; second++ {
			passed, culprit := v.look(start.Add(time.Duration(second)*time.Second), test.state(second))
			if passed || culprit != nil || second > 1000 {
				if second != test.second || passed != (test.culprit == "") || culprit != nil && culprit.Name != test.culprit {
					t.Errorf("%s: at %d s, passed is %t, and the culprit %v", name, second, passed, culprit)
				}
				break
			}
		}
	}
}

func TestOnlyThePodsOfThePresentTemplateCount(t *testing.T) {
	meta := func(name string, annotations map[string]string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name), Annotations: annotations}
	}
	var n namespace
	pod := func(owner metav1.ObjectMeta, ready bool, labels map[string]string) {
		p := podOf(&owner, owner.Name+"-pod", ready)
		p.Labels = labels
		n.pods = append(n.pods, *p)
	}
	revision := func(number string) map[string]string {
		return map[string]string{"deployment.kubernetes.io/revision": number}
	}

	web := meta("web", revision("2"))
	n.deployments = []appsv1.Deployment{{ObjectMeta: web}, {ObjectMeta: meta("not-ours", nil)}}
	for _, number := range []string{"1", "2"} {
		set := meta("web-"+number, revision(number))
		set.OwnerReferences = podOf(&web, "", true).OwnerReferences
		n.replicaSets = append(n.replicaSets, set)
		pod(set, number == "1", nil)
	}
	db := meta("db", nil)
	db.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Database", Name: "main"}}
	n.statefulSets = []appsv1.StatefulSet{{ObjectMeta: db, Status: appsv1.StatefulSetStatus{UpdateRevision: "good"}}}
	pod(db, false, map[string]string{appsv1.StatefulSetRevisionLabel: "broken"})
	agent := meta("agent", map[string]string{appsv1.DeprecatedTemplateGeneration: "3"})
	n.daemonSets = []appsv1.DaemonSet{{ObjectMeta: agent, Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 2}}}
	pod(agent, true, map[string]string{"pod-template-generation": "2"})
	pod(agent, true, map[string]string{"pod-template-generation": "3"})
	n.jobs = []batchv1.Job{{ObjectMeta: meta("running", nil)}, {ObjectMeta: meta("failed", nil),
		Status: batchv1.JobStatus{Conditions: []batchv1.JobCondition{{Type: batchv1.JobFailed, Status: "True", Message: "too often"}}}}}

	want := map[string]string{
		"web": "0 of 1 pods are ready", "db": "0 of 1 pods are ready", "agent": "1 of 2 pods are ready", "running": "", "failed": "it has failed: too often",
	}
	found := n.workloads([]Ref{
		{"apps/v1", "Deployment", "shop", "web"}, {"example.com/v1", "Database", "shop", "main"}, {"apps/v1", "DaemonSet", "shop", "agent"},
		{"batch/v1", "Job", "shop", "running"}, {"batch/v1", "Job", "shop", "failed"},
	})
	if len(found) != len(want) {
		t.Errorf("got %+v", found)
	}
	for _, w := range found {
		if w.unready != want[w.Name] || (len(w.stuck) == 1) != (w.Name == "db") || w.hopeless != (w.Name == "failed") {
			t.Errorf("got %+v", w)
		}
	}
}
