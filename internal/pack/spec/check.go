package spec

import (
	"errors"
	"fmt"

	"hyperpack/internal/model/component"
)

// maxTag is the distribution spec's limit.
const maxTag = 128

// check looks at what no single key can get wrong.
func (s *Spec) check() error {
	if s.Suffix == "" && (s.Changes.EditsSource() || s.Changes.FIPS || len(s.Changes.Programs) > 0) {
		return fmt.Errorf("with patches, modules, fips or programs the binary is not upstream's %s; "+
			"give it your mark, such as `suffix: acme.1`", s.Kubernetes)
	}
	if s.Runtime.Bundled && !s.Has(component.Kubelet) {
		return errors.New("runtime is for nodes, and components leaves out the kubelet; add it there, or remove runtime")
	}
	if len(s.Tag()) > maxTag {
		return fmt.Errorf("the suffix makes the image tag %d characters long, and a tag may have %d", len(s.Tag()), maxTag)
	}
	for _, c := range component.Known() {
		_, hasBase := s.Bases[c.Name]
		if !s.Has(c.Name) && (hasBase || s.LogFiles[c.Name] != "" || s.Args[c.Name] != nil) {
			return fmt.Errorf("args or images has settings for %s, which components leaves out; add it there, or remove them", c.Name)
		}
	}
	return nil
}
