package spec

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"hyperpack/internal/pack/compile"
)

// Runtime is the spec's part about the bundled runtime.
type Runtime struct {
	Bundled bool
	// Containerd is its version; empty for the one that the lock has, or else the default.
	Containerd string
}

func (s *Spec) readRuntime(node *yaml.Node) error {
	return shaped(yaml.ScalarNode, "true, false or a version of containerd", func(node *yaml.Node) error {
		if node.Decode(&s.Runtime.Bundled) == nil {
			return nil
		}
		s.Runtime = Runtime{Bundled: true, Containerd: "v" + strings.TrimLeft(node.Value, "vV")}
		if compile.CheckContainerd(s.Runtime.Containerd) != nil {
			return fmt.Errorf("runtime: %w, and is not true or false", compile.CheckContainerd(node.Value))
		}
		return nil
	})(node)
}
