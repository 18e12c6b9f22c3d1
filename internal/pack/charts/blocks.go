package charts

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// checkBlocks refuses a rendered template with a block of text that would not reach the cluster as it is written.
// Helm writes each object again before a node's post-renderer sees it, and its YAML library gets some blocks wrong.
func checkBlocks(name, manifests string) error {
	for _, document := range documentStart.Split(manifests, -1) {
		var node yaml.Node
		var object struct {
			Kind     string
			Metadata struct{ Annotations map[string]string }
		}
		// Bad YAML is reported elsewhere, and a node runs no tests.
		if yaml.Unmarshal([]byte(document), &node) != nil ||
			node.Decode(&object) == nil && strings.HasPrefix(object.Metadata.Annotations["helm.sh/hook"], "test") {
			continue
		}
		if err := checkIndents(&node); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if block := changedBlock(&node, object.Kind == "CustomResourceDefinition"); block != nil {
			remedy := "write it with | in place of >"
			if block.Style&yaml.LiteralStyle != 0 {
				remedy = "write it in double quotes"
			}
			return fmt.Errorf("%s: Helm would change the text that starts with %.40q when a node installs it; %s", name, block.Value, remedy)
		}
	}
	return nil
}

func changedBlock(node *yaml.Node, isCRD bool) *yaml.Node {
	if node.Style&(yaml.FoldedStyle|yaml.LiteralStyle) != 0 {
		var read yaml.Node
		written, err := yaml.Marshal(&yaml.Node{Kind: yaml.ScalarNode, Style: node.Style, Value: node.Value})
		if err != nil || yaml.Unmarshal(written, &read) != nil || read.Content[0].Value != node.Value {
			return node
		}
	}
	for i, child := range node.Content {
		// A schema's description is prose, which a blank line does not harm.
		if isCRD && node.Kind == yaml.MappingNode && i%2 == 1 && node.Content[i-1].Value == "description" && child.Kind == yaml.ScalarNode {
			continue
		}
		if block := changedBlock(child, isCRD); block != nil {
			return block
		}
	}
	return nil
}
