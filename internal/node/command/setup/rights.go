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
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

// rightsPhase takes away rights that earlier releases gave.
func rightsPhase() phase {
	return newPhase("rights", func(ctx context.Context, m *machine.Machine, w *want) (migration join.Migration, err error) {
		err = w.readAsAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) (err error) {
			migration, err = join.PlanMigration(ctx, admin, w.Profile.ByKubeadm, w.Now)
			return err
		})
		return migration, err
	}, func(w *want, migration join.Migration) ([]machine.Action, error) {
		if migration.IsEmpty() {
			return nil, nil
		}
		return []machine.Action{adminAction{"take away rights that earlier releases gave", w.Node, w.Timeout, migration.Apply}}, nil
	})
}

// apiNames holds what the API server's certificate covers, and what its Node says of that.
type apiNames struct{ covered, published string }

// apiNamesPhase tells the other control planes' approvers the names of this API server.
func apiNamesPhase() phase { return newPhase("API names", observeAPINames, planAPINames) }

func observeAPINames(ctx context.Context, m *machine.Machine, w *want) (seen apiNames, err error) {
	if seen.covered = approver.APINames(m); w.willWrite(component.PKIDir + "/apiserver.crt") {
		seen.covered = "about to change"
	}
	err = w.readAsAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) error {
		node, err := admin.Node(ctx, w.Node.Name)
		seen.published = node.Annotations[approver.NamesAnnotation]
		return err
	})
	return seen, err
}

func planAPINames(w *want, seen apiNames) ([]machine.Action, error) {
	if seen.covered == seen.published {
		return nil, nil
	}
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {Annotations: map[string]string{approver.NamesAnnotation: seen.covered}}})
	return []machine.Action{adminAction{"note the API server's names on the Node", w.Node, w.Timeout,
		func(ctx context.Context, admin *kube.Client) error {
			return admin.Nodes().Merge(ctx, w.Node.Name, string(patch))
		},
	}}, err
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
			_ = desired.Approver(a.node).Once(ctx, m)
		}
		return fmt.Errorf("%w; %s", err, serving.Remedy)
	})
}
