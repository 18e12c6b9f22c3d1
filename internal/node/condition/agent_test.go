package condition

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/testkit/runningnode"
)

func TestSetUpWaitsForTheAgentThatHasTheNewSettings(t *testing.T) {
	for _, each := range []struct {
		node, flag string
		strategy   appsv1.DaemonSetUpdateStrategyType
		waits      bool
	}{
		{node: "node1", flag: "--tunnel-port=8472", waits: true},
		{node: "node1", flag: "--tunnel-port=4790"},
		{node: "node2", flag: "--tunnel-port=8472"},
		{node: "node1", flag: "--tunnel-port=8472", strategy: appsv1.OnDeleteDaemonSetStrategyType},
	} {
		n := runningnode.New(t, "")
		turnOn(n, builtin.Network)
		agent := func(node, flag string) corev1.PodSpec {
			return corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: builtin.AgentName, Command: []string{flag}}}}
		}
		meta := named(metav1.NamespaceSystem, builtin.AgentName)
		meta.Labels = map[string]string{builtin.PodLabel: builtin.AgentName}
		n.Cluster.API.Put(&corev1.Pod{ObjectMeta: meta, Spec: agent(each.node, each.flag)}, &appsv1.DaemonSet{
			ObjectMeta: meta,
			Spec: appsv1.DaemonSetSpec{
				UpdateStrategy: appsv1.DaemonSetUpdateStrategy{Type: each.strategy},
				Template:       corev1.PodTemplateSpec{Spec: agent("", "--tunnel-port=4790")},
			},
		})
		err := subjectOf(n).Await(t.Context(), Ready, time.Minute)
		if (err != nil) != each.waits || err != nil && !strings.Contains(err.Error(), "earlier settings") {
			t.Errorf("%+v: %v", each, err)
		}
	}
}
