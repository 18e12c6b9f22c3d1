package kube

import (
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// Node returns a Node.
func (c *Client) Node(ctx context.Context, name string) (*corev1.Node, error) {
	return c.Nodes().Get(ctx, name, metav1.GetOptions{})
}

// NotReady returns why a Node is not Ready, or nil if it is.
func NotReady(node *corev1.Node) error {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			if condition.Status == corev1.ConditionTrue {
				return nil
			}
			return errors.New("not Ready: " + condition.Message)
		}
	}
	return errors.New("not Ready: it has not reported yet")
}
