package kube

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// ReleaseLabel shows on a Node which release it runs. A kubelet may set it.
const ReleaseLabel = "hyperkube/release"

// ReleaseLabelValue returns a release's tag, cut to what a label may hold.
func ReleaseLabelValue(tag string) string {
	return strings.TrimRight(tag[:min(len(tag), validation.LabelValueMaxLength)], "._-")
}
