package kube

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// ReleaseLabel shows on a Node which release it runs. A kubelet may set it.
const ReleaseLabel = "hyperkube/release"

// ControlPlaneLabel marks the Nodes that run the API server. A kubelet may not set it.
const ControlPlaneLabel = "node-role.kubernetes.io/control-plane"

// ReleaseLabelValue returns a release's tag, cut to what a label may hold.
func ReleaseLabelValue(tag string) string {
	return strings.TrimRight(tag[:min(len(tag), validation.LabelValueMaxLength)], "._-")
}
