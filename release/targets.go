package release

import (
	"fmt"
	"slices"
	"strings"

	"hyperpack/internal/lib/suggest"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/spec"
)

// target is a named set of files in the release folder.
type target struct {
	name string
	// group is a name that selects this target along with others.
	group string
	// onRequest keeps it out of a build that names no targets.
	onRequest bool
	// needs lists the components without which it makes no sense.
	needs []string
	// images says which images it carries or refers to.
	images imageSet
	// A target has either function, or both. perPlatform runs beside the other targets'; whole runs last.
	perPlatform func(*platform, sink) error
	whole       func(*build, sink) error
}

// imageSet is a choice of images by name, or all of them with the extra ones.
type imageSet struct {
	all   bool
	names []string
}

var allImages = imageSet{all: true}

func (s imageSet) has(name string) bool { return s.all || slices.Contains(s.names, name) }

func imagesOf(targets []target) imageSet {
	var set imageSet
	for _, t := range targets {
		set.all = set.all || t.images.all
		set.names = append(set.names, t.images.names...)
	}
	return set
}

const binTarget = "bin"

// allTargets returns the targets of a spec that knows these components.
func allTargets(components []component.Component) []target {
	targets := []target{{name: binTarget, perPlatform: (*platform).writeBin}}
	for _, name := range spec.ImageNames(components) {
		t := target{
			name: "image/" + name, group: "images", images: imageSet{names: []string{name}},
			perPlatform: func(p *platform, out sink) error { return p.writeImage(out, name) },
		}
		if name != releaseinfo.HyperkubeImage && name != releaseinfo.PauseImage {
			t.needs = []string{name}
		}
		targets = append(targets, t)
	}
	return append(append(targets,
		target{name: "images", images: allImages, perPlatform: (*platform).writeAllImages},
		target{name: "oci", images: allImages, whole: (*build).writeLayout},
		target{name: "tarball/server", group: "tarballs", images: allImages, perPlatform: (*platform).writeServerTarball},
		target{name: "tarball/node", group: "tarballs", needs: []string{component.Kubelet}, perPlatform: (*platform).writeNodeTarball},
		target{name: "tarball/client", group: "tarballs", needs: []string{component.Kubectl}, perPlatform: (*platform).writeClientTarball},
		target{name: chartsTarget, onRequest: true, whole: (*build).writeCharts},
		target{name: "config", whole: (*build).writeConfig},
		target{name: "bundle", needs: []string{component.Kubelet}, images: allImages, perPlatform: (*platform).writeBundle},
		target{
			name: installerTarget, onRequest: true, needs: []string{component.Kubelet},
			images: allImages, perPlatform: (*platform).writeInstaller,
		},
		target{
			name: "kind", onRequest: true, needs: slices.Concat(kindImages, kindPrograms),
			images: imageSet{names: kindImages}, perPlatform: (*platform).writeKindTarball,
		},
	), append(sbomTargets(), osTargets()...)...)
}

// defaultGroup names the targets of a build that names none, so that others can be added to them.
const defaultGroup = "default"

// TargetNames returns every name that Options.Only accepts, but for the images of a spec's programs.
func TargetNames() []string { return targetNames(component.All()) }

func targetNames(components []component.Component) []string {
	names := []string{defaultGroup}
	for _, t := range allTargets(components) {
		for _, name := range []string{t.group, t.name} {
			if name != "" && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func (b *build) selectTargets() ([]target, error) {
	var asked []string
	known := targetNames(b.spec.KnownComponents())
	for _, name := range b.options.Only {
		name = strings.ToLower(strings.TrimSpace(name))
		if short, ok := strings.CutPrefix(name, "image/"); ok {
			if c, err := component.Find(short); err == nil {
				name = "image/" + c.Name
			}
		}
		if !slices.Contains(known, name) {
			return nil, UsageError{fmt.Errorf("unknown target %q; %s", name, suggest.Hint(name, known))}
		}
		asked = append(asked, name)
	}
	standard := len(asked) == 0 || slices.Contains(asked, defaultGroup)
	var targets []target
	for _, t := range allTargets(b.spec.KnownComponents()) {
		named := slices.Contains(asked, t.name)
		byDefault := !t.onRequest || t.name == installerTarget && (b.spec.Runtime.Bundled || b.spec.Product != nil) || t.name == chartsTarget && len(b.spec.Charts) > 0
		if !named && !slices.Contains(asked, t.group) && (!standard || !byDefault) {
			continue
		}
		if missing := b.missing(t); missing == "" {
			targets = append(targets, t)
		} else if named {
			return nil, fmt.Errorf("the target %s needs %s; add that to the spec's components", t.name, missing)
		} else {
			b.Progress.Notef("Leaving out %s, which needs %s.", t.name, missing)
		}
	}
	return targets, nil
}

// missing names the components that a target needs and the spec lacks.
func (b *build) missing(t target) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(t.needs), b.spec.Has), ", ")
}

func filesOf(files []releaseinfo.File, t target) []releaseinfo.File {
	return slices.DeleteFunc(slices.Clone(files), func(file releaseinfo.File) bool { return file.Target != t.name })
}
