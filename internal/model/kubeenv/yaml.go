package kubeenv

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

const bothForms = "write each setting as KEY: value, or each as KEY=value"

func readYAML(text string) ([]assignment, error) {
	var assignments []assignment
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		// A Node keeps aliases as references, so they cannot multiply.
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return assignments, nil
		} else if err != nil {
			message := strings.TrimPrefix(err.Error(), "yaml: ")
			// The library leaves out the number of the first line.
			if strings.HasPrefix(message, "mapping values") || strings.HasPrefix(message, "found ") {
				message = "line 1: " + message
			}
			return nil, fmt.Errorf("%s; %s", message, bothForms)
		}
		root := document.Content[0]
		if root.Tag == "!!null" {
			continue
		}
		if root.Kind != yaml.MappingNode {
			return nil, errorAt(root.Line, "this is not a setting; %s", bothForms)
		}
		for i := 0; i < len(root.Content); i += 2 {
			key := root.Content[i]
			if key.Kind != yaml.ScalarNode || key.Tag == "!!merge" || strings.ContainsAny(key.Value, "=:") {
				return nil, errorAt(key.Line, "this is not a key; %s", bothForms)
			}
			assignments = append(assignments, yamlAssignment(key, root.Content[i+1]))
		}
	}
}

func yamlAssignment(key, value *yaml.Node) assignment {
	a := assignment{key: key.Value, line: key.Line}
	if value.Kind == yaml.AliasNode {
		value = value.Alias
	}
	switch {
	case value.Tag == "!!null":
	case value.Kind == yaml.ScalarNode:
		a.text = value.Value
	case value.Kind == yaml.SequenceNode && isKnown(key.Value):
		for _, item := range value.Content {
			a.items = append(a.items, item.Value)
			a.nested = a.nested || item.Kind != yaml.ScalarNode
		}
	default:
		a.nested = true
	}
	return a
}
