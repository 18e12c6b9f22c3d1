// Package spec is hyperpack.yaml: what a release should be.
package spec

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/minor"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/compile"
)

const (
	// FileName is the spec's usual name.
	FileName = "hyperpack.yaml"
	// Format is the newest format number that this program reads. A spec that gives none has format 1.
	Format = 1

	defaultRegistry = "registry.k8s.io"
)

// Spec is a checked spec, with its defaults filled in.
type Spec struct {
	// Dir is the folder that the spec's paths are relative to.
	Dir        string
	Kubernetes string
	// NamesKubernetes says that Kubernetes is the spec's own choice, and not the default or the lock's.
	NamesKubernetes bool
	Suffix          string
	Revision        int
	Registry        string
	// Archs holds Go's names of architectures, sorted.
	Archs []string
	// Components is in the table's order, and then has the rows of new programs by name.
	Components []component.Component
	// ListsComponents says that Components is the spec's own choice, and not the default.
	ListsComponents bool
	// Changes holds patches, modules, fips and programs.
	Changes compile.Changes
	Base    Base
	Runtime Runtime
	// Bases holds, by image name, the bases that are not debian-iptables.
	Bases       map[string]Source
	ExtraImages []ExtraImage
	// LogFiles and Args are by component name.
	LogFiles map[string]string
	Args     map[string][]string
	Addons   []releaseinfo.Addon
	// Charts is in the order in which they are installed.
	Charts []Chart
	// Product is nil unless the spec names one.
	Product *releaseinfo.Product
	// Trust holds the files of public keys, and Files the file for each path on a node. Both are resolved against Dir.
	Trust []string
	Files map[string]string
	// KubeEnv holds defaults for each node's kube-env.
	KubeEnv map[string]string
	Zstd    bool
}

// Base is the spec's part about debian-iptables.
type Base struct {
	// Suite is empty for the default.
	Suite    string
	Packages []string
	// Keyring is nil for Debian's own keys.
	Keyring []byte
}

// ExtraImage is an image that the release carries unchanged.
type ExtraImage struct {
	From Source
	// Name is the full reference to give it; empty for the one that it has.
	Name string
	// NameDigest is the digest that was written after that name, if any.
	NameDigest string
}

func defaults(dir string) *Spec {
	return &Spec{
		Dir: dir, Kubernetes: minor.Default, Revision: 1, Registry: defaultRegistry,
		Archs: []string{runtime.GOARCH}, Components: component.All(),
		Bases: map[string]Source{}, LogFiles: map[string]string{}, Args: map[string][]string{},
	}
}

// KeepKubernetes gives a spec that names no version the one that it was built with before.
func (s *Spec) KeepKubernetes(version string) error {
	if s.NamesKubernetes {
		return nil
	}
	if err := checkSupported(version); err != nil {
		return err
	}
	s.Kubernetes = version
	return cmp.Or(s.noteBundled(), s.check())
}

// Minor returns what the spec's minor version of Kubernetes decides.
func (s *Spec) Minor() minor.Minor {
	row, _ := minor.Of(s.Kubernetes)
	return row
}

// Version returns what the components report: v1.37.2+acme.1.
func (s *Spec) Version() string {
	if s.Suffix == "" {
		return s.Kubernetes
	}
	return s.Kubernetes + "+" + s.Suffix
}

// VersionTag returns the version as an image tag, which is what kubeadm asks for.
func (s *Spec) VersionTag() string { return strings.ReplaceAll(s.Version(), "+", "_") }

// Tag returns the images' tag: v1.37.2_acme.1-r2.
func (s *Spec) Tag() string {
	if s.Revision == 1 {
		return s.VersionTag()
	}
	return fmt.Sprintf("%s-r%d", s.VersionTag(), s.Revision)
}

// ComponentNames returns the components' full names.
func (s *Spec) ComponentNames() []string {
	var names []string
	for _, c := range s.Components {
		names = append(names, c.Name)
	}
	return names
}

// Has reports whether the spec includes a component.
func (s *Spec) Has(name string) bool { return slices.Contains(s.ComponentNames(), name) }

// Images returns the names of the images that the release builds.
func (s *Spec) Images() []string { return ImageNames(s.Components) }

// ImageNames returns the names of the images of a release with these components.
func ImageNames(components []component.Component) []string {
	var names []string
	for _, c := range components {
		if c.HasImage {
			names = append(names, c.Name)
		}
	}
	return append(names, releaseinfo.HyperkubeImage, releaseinfo.PauseImage)
}

// OnDebian reports whether an image is built on debian-iptables.
func (s *Spec) OnDebian(image string) bool {
	_, other := s.Bases[image]
	return !other && image != releaseinfo.PauseImage
}
