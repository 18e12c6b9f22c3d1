package setup

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/approver"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/serving"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

type rightsSeen struct {
	migration join.Migration
	// apiNames is what the API server's certificate covers, and published what its Node says of that.
	apiNames, published string
}

// rightsPhase takes away rights that earlier releases gave, and tells the other control planes this one's names.
func rightsPhase() phase { return newPhase("rights", observeRights, planRights) }

func observeRights(ctx context.Context, m *machine.Machine, w *want) (seen rightsSeen, err error) {
	if !w.Node.ControlPlane {
		return seen, nil
	}
	seen.apiNames = approver.APINames(m)
	look := func(ctx context.Context, admin *kube.Client) error {
		node, err := admin.Node(ctx, w.Node.Name)
		if err == nil {
			seen.published = node.Annotations[approver.NamesAnnotation]
			seen.migration, err = join.PlanMigration(ctx, admin, w.isKubeadms(), w.Now)
		}
		return err
	}
	if !w.DryRun {
		return seen, asAdmin(ctx, m, w.Node, w.Timeout, look)
	}
	glanceAsAdmin(ctx, m, look)
	if w.willWrite(component.PKIDir + "/apiserver.crt") {
		seen.apiNames = "about to change"
	}
	return seen, nil
}

func planRights(w *want, seen rightsSeen) (actions []machine.Action, err error) {
	if !seen.migration.IsEmpty() {
		actions = append(actions, adminAction{"take away rights that earlier releases gave", w.Node, w.Timeout, seen.migration.Apply})
	}
	if seen.apiNames == seen.published {
		return actions, nil
	}
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {
		Annotations: map[string]string{approver.NamesAnnotation: seen.apiNames},
	}})
	return append(actions, adminAction{"note the API server's names on the Node", w.Node, w.Timeout,
		func(ctx context.Context, admin *kube.Client) error {
			return admin.Merge(ctx, "/api/v1/nodes/"+w.Node.Name, string(patch))
		}}), err
}

// adminAction makes requests as the cluster's administrator until they succeed.
type adminAction struct {
	text  string
	node  *state.Node
	limit time.Duration
	do    func(context.Context, *kube.Client) error
}

func (a adminAction) String() string { return a.text }

func (a adminAction) Do(ctx context.Context, m *machine.Machine) error {
	return asAdmin(ctx, m, a.node, a.limit, a.do)
}

// servingPhase waits for the kubelet's serving certificate, and says on the Node that it has one.
func servingPhase() phase {
	return newPhase("serving certificate", func(ctx context.Context, m *machine.Machine, w *want) (map[string]string, error) {
		return nodeLabels(ctx, m, w), nil
	}, func(w *want, labels map[string]string) (actions []machine.Action, err error) {
		value := ""
		if kubelet, _ := w.Plan.Server(component.Kubelet); render.RequestsCertificate(kubelet.Flags) {
			value = kube.ReleaseLabelValue(w.Node.Tag)
			actions = append(actions, awaitServingCertificate{w.Node, kubelet.Flags, w.Timeout})
		}
		if labels[serving.Label] != value {
			actions = append(actions, labelNode{component.KubeletKubeconfig, serving.Label, value, w.Node, w.Timeout})
		}
		return actions, nil
	})
}

type awaitServingCertificate struct {
	node    *state.Node
	kubelet flaglist.List
	limit   time.Duration
}

func (awaitServingCertificate) String() string { return "" }

func (a awaitServingCertificate) Do(ctx context.Context, m *machine.Machine) error {
	return health.Await(ctx, m, a.node, a.limit, func(ctx context.Context) (err error) {
		var node *corev1.Node
		if node, err = health.Registered(ctx, m, a.node.Name); err != nil {
			return err
		}
		if err = serving.CheckOwn(m, a.kubelet, node); err == nil {
			return nil
		}
		if a.node.ControlPlane {
			// The monitor may be masked. If it is not, its log has what fails here.
			_ = approver.Once(ctx, m, a.node)
		}
		return fmt.Errorf("%w; %s", err, serving.Remedy)
	})
}
