package setup

import (
	"context"
	"encoding/json"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/runtime/health"
)

// The labels that show a Node's product.
const (
	productLabel        = "hyperkube/product"
	productVersionLabel = "hyperkube/product-version"
)

// productLabelsPhase labels the Node with the release's product, and removes the labels if there is none.
func productLabelsPhase() phase {
	return newPhase("product labels", func(ctx context.Context, m *machine.Machine, w *want) (map[string]string, error) {
		return nodeLabels(ctx, m, w), nil
	}, planProductLabels)
}

func planProductLabels(w *want, labels map[string]string) ([]machine.Action, error) {
	var name, version string
	if product := w.Slot.Release.Product; product != nil {
		// A label's value may not have a plus sign.
		name, version = product.Name, strings.ReplaceAll(product.Version, "+", "_")
	}
	if labels[productLabel] == name && labels[productVersionLabel] == version {
		return nil, nil
	}
	return []machine.Action{labelProduct{w, name, version}}, nil
}

type labelProduct struct {
	want          *want
	name, version string
}

func (a labelProduct) String() string {
	if a.name == "" {
		return "remove the product's labels from the Node"
	}
	return "label the Node with " + a.name + " " + a.version
}

func (a labelProduct) Do(ctx context.Context, m *machine.Machine) error {
	// In a merge patch, null removes a label.
	labels := map[string]*string{productLabel: nil, productVersionLabel: nil}
	if a.name != "" {
		labels[productLabel], labels[productVersionLabel] = &a.name, &a.version
	}
	encoded, err := json.Marshal(labels)
	if err != nil {
		return err
	}
	return kube.As(m, component.KubeletKubeconfig, func(client *kube.Client) error {
		return health.Await(ctx, m, a.want.Node, a.want.Timeout, func(ctx context.Context) error {
			return client.Nodes().Merge(ctx, a.want.Node.Name, `{"metadata":{"labels":`+string(encoded)+`}}`)
		})
	})
}
