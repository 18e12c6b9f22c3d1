package spec

import (
	"encoding/json"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"

	"hyperpack/internal/model/releaseinfo"
)

func (s *Spec) readProduct(node *yaml.Node) error {
	return shaped(yaml.MappingNode, "a name and a version, such as {name: acme-shop, version: 2.1.0}", func(node *yaml.Node) error {
		s.Product = &releaseinfo.Product{}
		if err := fields(map[string]reader{"name": text(&s.Product.Name), "version": text(&s.Product.Version)})(node); err != nil {
			return err
		}
		return s.Product.Check()
	})(node)
}

func (s *Spec) readTrust(node *yaml.Node) error {
	return list(needed("trust: each entry is the file of a public key", scalar(func(file string) error {
		s.Trust = append(s.Trust, s.Path(file))
		return nil
	})))(node)
}

func (s *Spec) fileEntry(path string) (string, reader, error) {
	if err := releaseinfo.CheckNodeFilePath(path); err != nil {
		return "", nil, fmt.Errorf("files: %w", err)
	}
	return path, needed("files: "+path+" needs the file to take its content from", scalar(func(file string) error {
		if s.Files == nil {
			s.Files = map[string]string{}
		}
		s.Files[path] = s.Path(file)
		return nil
	})), nil
}

// needed refuses an empty value, which other readers skip.
func needed(message string, read reader) reader {
	return func(node *yaml.Node) error {
		if node.ShortTag() == "!!null" || node.Kind == yaml.ScalarNode && node.Value == "" {
			return at(node, errors.New(message))
		}
		return read(node)
	}
}

// kubeEnvEntry takes a single value as it is written, and a list or a mapping as JSON.
func (s *Spec) kubeEnvEntry(key string) (string, reader, error) {
	return key, func(node *yaml.Node) error {
		if node.Kind == yaml.AliasNode {
			node = node.Alias
		}
		text := node.Value
		if node.ShortTag() == "!!null" {
			text = ""
		} else if node.Kind != yaml.ScalarNode {
			var value any
			err := node.Decode(&value)
			encoded, encodeErr := json.Marshal(value)
			if err := errors.Join(err, encodeErr); err != nil {
				return at(node, fmt.Errorf("kubeEnv: %s: %w; write it as one quoted value", key, err))
			}
			text = string(encoded)
		}
		if s.KubeEnv == nil {
			s.KubeEnv = map[string]string{}
		}
		s.KubeEnv[key] = text
		return nil
	}, nil
}
