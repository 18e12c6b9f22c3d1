package setup

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/auth/rotation"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
)

type labels struct {
	ofNode map[string]string
	// bootstrapping says that the node holds a join token's kubeconfig, or is about to.
	bootstrapping bool
}

func observeLabels(ctx context.Context, m *machine.Machine, w *want) (labels, error) {
	node, err := observeNode(ctx, m, w)
	return labels{node.Labels, m.Exists(component.BootstrapKubeconfig) || w.willWrite(component.BootstrapKubeconfig)}, err
}

// observeNode returns the Node's metadata, which is empty if the API server does not give it.
func observeNode(ctx context.Context, m *machine.Machine, w *want) (found metav1.ObjectMeta, _ error) {
	if node, err := health.Registered(ctx, m, w.Node.Name); err == nil {
		found = node.ObjectMeta
	}
	return found, nil
}

// planLabels comes last, so that a Node shows only a release that has worked on it.
func planLabels(w *want, seen labels) (actions []machine.Action, err error) {
	// Earlier releases set only the second, so other nodes' agents know them by the difference.
	names := []string{builtin.TunnelLabel, kube.ReleaseLabel}
	if !w.Profile.ByKubeadm {
		names = slices.Insert(names, 0, rotation.Label)
	}
	for _, label := range names {
		if release := kube.ReleaseLabelValue(w.Node.Tag); seen.ofNode[label] != release {
			actions = append(actions, w.labelNode(component.KubeletKubeconfig, label, release))
		}
	}
	// The kubelet has its own certificate by now. kubeadm removes the file that it wrote.
	if seen.bootstrapping && !w.Profile.ByKubeadm {
		actions = append(actions, machine.Step("remove "+component.BootstrapKubeconfig, dropBootstrap))
	}
	return actions, nil
}

func (w *want) labelNode(kubeconfig, label, value string) machine.Action {
	return w.patchNode("label the Node "+label+"="+value, kubeconfig, fmt.Sprintf(`{"metadata":{"labels":{%q:%q}}}`, label, value))
}

func dropBootstrap(_ context.Context, m *machine.Machine) error {
	// The kubelet does not sync the certificate that takes its place.
	if err := m.SyncDisk(pki.KubeletCertificate); err != nil && m.Exists(pki.KubeletCertificate) {
		return err
	}
	return m.Remove(component.BootstrapKubeconfig)
}
