package monitor

import (
	"maps"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"hyperpack/internal/node/kube"
	"hyperpack/internal/testkit/fakeapi"
	"hyperpack/internal/testkit/fakenode"
)

func TestPodsThatAShutdownEnded(t *testing.T) {
	up := fakeapi.Node("up", nil)
	up.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	down := fakeapi.Node("down", nil)
	down.Status.Conditions = nil
	api := fakeapi.For(t, up, down)
	put := func(name, node, owner string, restart corev1.RestartPolicy, message string) {
		pod := fakeapi.Pod("default", name, node)
		pod.Spec.RestartPolicy, pod.Status.Phase = restart, corev1.PodFailed
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Reason: corev1.PodReasonTerminationByKubelet, Message: message}}
		if owner != "" {
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: owner, Controller: new(true)}}
		}
		api.Put(pod)
	}
	const shutdown, always = "Pod was terminated in response to imminent node shutdown.", corev1.RestartPolicyAlways
	put("replica", "down", "ReplicaSet", always, shutdown)
	put("evicted", "up", "ReplicaSet", always, "The node was low on resource: memory.")
	put("job", "up", "Job", corev1.RestartPolicyNever, shutdown)
	put("once", "up", "", corev1.RestartPolicyNever, shutdown)
	put("bare", "up", "", always, shutdown)
	put("early", "down", "", always, shutdown)
	put("forbidden", "up", "", always, shutdown)
	api.Intercept = func(r fakeapi.Request) error {
		if r.Verb == "create" && strings.Contains(string(r.Body), "forbidden") {
			return fakeapi.StatusError(http.StatusForbidden)
		}
		return nil
	}
	n := fakenode.New(t)
	n.Connect = api.Connect
	admin, err := kube.New(n.Machine, &rest.Config{Host: "https://api.test"})
	if err != nil {
		t.Fatal(err)
	}
	if err := replaceShutDownPods(t.Context(), n.Machine, admin); err == nil || !strings.Contains(err.Error(), "default/forbidden") {
		t.Errorf("the refusal is reported as %v", err)
	}
	ended := map[string]bool{}
	for _, pod := range fakeapi.All[corev1.Pod](api) {
		ended[pod.Name] = pod.Status.Phase == corev1.PodFailed
	}
	if want := map[string]bool{"evicted": true, "job": true, "once": true, "bare": false, "early": true, "forbidden": true}; !maps.Equal(ended, want) {
		t.Errorf("got %v, want %v", ended, want)
	}
}
