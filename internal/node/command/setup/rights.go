package setup

import (
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/approver"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/serving"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
)

func observeRights(ctx context.Context, m *machine.Machine, w *want) (migration join.Migration, err error) {
	err = w.readAsAdmin(ctx, m, func(ctx context.Context, admin *kube.Client) (err error) {
		migration, err = join.PlanMigration(ctx, admin, w.Profile.ByKubeadm, w.Now)
		return err
	})
	return migration, err
}

// planRights takes away rights that earlier releases gave.
func planRights(w *want, migration join.Migration) ([]machine.Action, error) {
	if migration.IsEmpty() {
		return nil, nil
	}
	return []machine.Action{w.adminStep("take away rights that earlier releases gave", migration.Apply)}, nil
}

// apiNames holds what the API server's certificate covers, and what its Node says of that.
type apiNames struct{ covered, published string }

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

// planAPINames tells the other control planes' approvers the names of this API server.
func planAPINames(w *want, seen apiNames) ([]machine.Action, error) {
	if seen.covered == seen.published {
		return nil, nil
	}
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {Annotations: map[string]string{approver.NamesAnnotation: seen.covered}}})
	return []machine.Action{w.adminStep("note the API server's names on the Node", func(ctx context.Context, admin *kube.Client) error {
		return admin.Nodes().Merge(ctx, w.Node.Name, string(patch))
	})}, err
}

// planServing waits for the kubelet's serving certificate, and says on the Node that it has one.
func planServing(w *want, node metav1.ObjectMeta) (actions []machine.Action, err error) {
	value := ""
	if kubelet, _ := w.Plan.Server(component.Kubelet); render.RequestsCertificate(kubelet.Flags) {
		value = kube.ReleaseLabelValue(w.Node.Tag)
		actions = append(actions, w.waitUntil(w.hasServingCertificate))
	}
	if node.Labels[serving.Label] != value {
		actions = append(actions, w.labelNode(component.KubeletKubeconfig, serving.Label, value))
	}
	return actions, nil
}

func (w *want) hasServingCertificate(ctx context.Context, m *machine.Machine) error {
	node, err := health.Registered(ctx, m, w.Node.Name)
	if err != nil {
		return err
	}
	kubelet, _ := w.Plan.Server(component.Kubelet)
	if err = serving.CheckOwn(m, kubelet.Flags, node); err == nil {
		return nil
	}
	if w.Node.ControlPlane {
		// The monitor may be masked. If it is not, its log has what fails here.
		_ = desired.Approver(w.Node).Once(ctx, m)
	}
	return fmt.Errorf("%w; %s", err, serving.Remedy)
}
