package verify

import (
	"slices"
	"strings"

	"hyperpack/internal/model/architecture"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/spec"
)

// checkIndex reports whether release.json agrees with itself, and so can be the measure of the rest.
func (v *verifier) checkIndex() bool {
	r, sound := v.release, true
	fail := func(format string, args ...any) {
		v.folder.fail(releaseinfo.FileName, format, args...)
		sound = false
	}
	_, suffix, _ := strings.Cut(r.Version, "+")
	if s := (spec.Spec{Kubernetes: r.Kubernetes, Suffix: suffix, Revision: r.Revision}); s.Version() != r.Version || s.Tag() != r.Tag {
		fail("its version %s and tag %s do not follow from Kubernetes %s and revision %d", r.Version, r.Tag, r.Kubernetes, r.Revision)
	}
	if len(v.release.Rows()) != len(r.Components) {
		fail("some of its components %v are unknown or listed twice", r.Components)
	}
	for _, c := range r.Rows() {
		if listed := slices.ContainsFunc(r.Programs, func(p releaseinfo.Program) bool {
			return p.Name == c.Name && p.Separate == c.Separate
		}); listed != c.Program {
			fail("its table and its list of programs disagree on %s", c.Name)
		}
	}
	if len(r.Platforms) == 0 || len(r.Files) == 0 {
		fail("it lists no platform or no file")
	}
	var archs []string
	for _, on := range r.Platforms {
		if !architecture.Known(on.Arch) || slices.Contains(archs, on.Arch) {
			fail("its architecture %q is unknown or listed twice", on.Arch)
			break
		}
		archs = append(archs, on.Arch)
		for _, img := range on.Images {
			if len(img.Tags) == 0 || img.Tags[0] != v.reference(img.Name) || !slices.Contains(v.imageNames(), img.Name) {
				fail("its image %s, tagged %v, is not one of a release with the tag %s and these components", img.Name, img.Tags, r.Tag)
			}
		}
		for _, img := range on.ExtraImages {
			if len(img.Tags) == 0 {
				fail("its extra image %s has no tag", img.Name)
			}
		}
	}
	if !sound {
		v.note("%s contradicts itself, so only checksums were checked", releaseinfo.FileName)
	}
	return sound
}

// reference returns the name under which manifests ask for one of the release's own images.
func (v *verifier) reference(name string) string {
	return v.release.Registry + "/" + name + ":" + v.release.Tag
}

// imageNames returns the names of the images of a whole release with these components.
func (v *verifier) imageNames() []string { return spec.ImageNames(v.release.Rows()) }
