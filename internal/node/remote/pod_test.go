package remote

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/node/kube"
)

func TestThePodTakesAnImageThatTheNodeHas(t *testing.T) {
	const listed = "a.test/pause:v2 a.test/hyperkube@sha256:0 a.test/hyperkube:v2 a.test/hyperkube:v1"
	for _, each := range []struct{ label, listed, want string }{
		{"v2", listed, "a.test/hyperkube:v2"}, {"", listed, "a.test/hyperkube:v1"},
		{"v2", "a.test/other:v2", "own.test/hyperkube:v2"}, {"", "a.test/other:v2", ""},
	} {
		node := corev1.Node{Status: corev1.NodeStatus{Images: []corev1.ContainerImage{{Names: strings.Fields(each.listed)}}}}
		node.Labels = map[string]string{kube.ReleaseLabel: each.label}
		if got := imageOn(&node, "own.test"); got != each.want {
			t.Errorf("%+v: got %q", each, got)
		}
	}
}
