package setup

import (
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
)

// The labels that show a Node's product.
const (
	productLabel        = "hyperkube/product"
	productVersionLabel = "hyperkube/product-version"
)

// planProductLabels labels the Node with the release's product, and removes the labels if there is none.
func planProductLabels(w *want, node metav1.ObjectMeta) ([]machine.Action, error) {
	var name, version string
	// In a merge patch, null removes a label.
	text, labels := "remove the product's labels from the Node", map[string]*string{productLabel: nil, productVersionLabel: nil}
	if product := w.Slot.Release.Product; product != nil {
		// A label's value may not have a plus sign.
		name, version = product.Name, strings.ReplaceAll(product.Version, "+", "_")
		text, labels[productLabel], labels[productVersionLabel] = "label the Node with "+name+" "+version, &name, &version
	}
	if node.Labels[productLabel] == name && node.Labels[productVersionLabel] == version {
		return nil, nil
	}
	encoded, err := json.Marshal(labels)
	return []machine.Action{w.patchNode(text, component.KubeletKubeconfig, `{"metadata":{"labels":`+string(encoded)+`}}`)}, err
}
