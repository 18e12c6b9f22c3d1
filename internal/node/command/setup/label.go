package setup

import (
	"context"
	"time"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

type labels struct {
	ofNode map[string]string
	// bootstrapping says that the node holds a join token's kubeconfig, or is about to.
	bootstrapping bool
}

// labelPhase comes last, so that a Node shows only a release that has worked on it.
func labelPhase() phase { return newPhase("label", observeLabels, planLabels) }

func observeLabels(ctx context.Context, m *machine.Machine, w *want) (seen labels, err error) {
	seen.bootstrapping = m.Exists(component.BootstrapKubeconfig) || w.willWrite(component.BootstrapKubeconfig)
	seen.ofNode = nodeLabels(ctx, m, w)
	return seen, nil
}

func nodeLabels(ctx context.Context, m *machine.Machine, w *want) (found map[string]string) {
	_ = machine.Briefly(ctx, func(ctx context.Context) error {
		node, err := health.Registered(ctx, m, w.Node.Name)
		if err == nil {
			found = node.Labels
		}
		return err
	})
	return found
}

func planLabels(w *want, seen labels) (actions []machine.Action, err error) {
	// Earlier releases set only the second, so other nodes' agents know them by the difference.
	for _, label := range []string{builtin.TunnelLabel, kube.ReleaseLabel} {
		if release := kube.ReleaseLabelValue(w.Node.Tag); seen.ofNode[label] != release {
			actions = append(actions, labelNode{component.KubeletKubeconfig, label, release, w.Node, w.Timeout})
		}
	}
	// The kubelet has its own certificate by now. kubeadm removes the file that it wrote.
	if seen.bootstrapping && !w.Profile.ByKubeadm {
		actions = append(actions, dropBootstrap{})
	}
	return actions, nil
}

type labelNode struct {
	kubeconfig, label, value string
	node                     *state.Node
	limit                    time.Duration
}

func (a labelNode) String() string { return "label the Node " + a.label + "=" + a.value }

func (a labelNode) Do(ctx context.Context, m *machine.Machine) error {
	return kube.As(m, a.kubeconfig, func(client *kube.Client) error {
		return health.Await(ctx, m, a.node, a.limit, func(ctx context.Context) error {
			return client.LabelNode(ctx, a.node.Name, a.label, a.value)
		})
	})
}

type dropBootstrap struct{}

func (dropBootstrap) String() string { return "remove " + component.BootstrapKubeconfig }

func (dropBootstrap) Do(_ context.Context, m *machine.Machine) error {
	// The kubelet does not sync the certificate that takes its place.
	if err := m.SyncDisk(pki.KubeletCertificate); err != nil && m.Exists(pki.KubeletCertificate) {
		return err
	}
	return m.Remove(component.BootstrapKubeconfig)
}
