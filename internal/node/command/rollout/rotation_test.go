package rollout

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestItWaitsForARotation(t *testing.T) {
	w := newWorld(t, base, "cp1")
	w.api.PutAt("/api/v1/namespaces/kube-system/configmaps/hyperkube-rotation",
		corev1.ConfigMap{Data: map[string]string{"rotation.json": `{"format": 1, "id": "a", "targets": ["ca"], "stage": "sign"}`}})
	wantError(t, w.rollOut(t.Context()), "a rotation of ca is under way")
	w.wantEvents("")
}
