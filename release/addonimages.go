package release

import (
	"cmp"
	"slices"

	"github.com/distribution/reference"

	"hyperpack/internal/model/manifest"
)

// warnOfAddonImages names each image of an add-on that a node with no network could not run.
func (b *build) warnOfAddonImages() error {
	for _, addon := range b.spec.Addons {
		objects, err := manifest.Objects(addon.Manifest)
		if err != nil {
			return err
		}
		var warned []string
		for _, object := range objects {
			for _, use := range object.Images() {
				if problem := b.imageProblem(use); problem != "" && !slices.Contains(warned, use.Image) {
					warned = append(warned, use.Image)
					b.Progress.Notef("warning: add-on %s: %s %s uses the image %s, %s", addon.Name, object.Kind, object.Name, use.Image, problem)
				}
			}
		}
	}
	return nil
}

func (b *build) imageProblem(use manifest.ImageUse) string {
	// This is the name by which a runtime looks it up: in full, and with the digest alone if it has one.
	named, err := reference.ParseDockerRef(use.Image)
	if err != nil {
		return "which is not a valid name; correct it"
	}
	for _, p := range b.platforms {
		if !slices.Contains(p.imageNames(), named.String()) {
			return "which the release does not carry, so nodes will pull it; for sites with no network, add it to extraImages"
		}
	}
	if tagged, ok := named.(reference.Tagged); use.PullPolicy == "Always" || use.PullPolicy == "" && ok && tagged.Tag() == "latest" {
		return "which nodes will pull although the release carries it; for sites with no network, set imagePullPolicy: IfNotPresent"
	}
	return ""
}

// imageNames returns the names by which a node knows the release's images, without fetching any.
func (p *platform) imageNames() (names []string) {
	for _, name := range p.spec.Images() {
		names = append(names, p.tags(name)...)
	}
	for _, extra := range p.spec.ExtraImages {
		pin, _ := p.lock.Image(extra.From, p.arch)
		// An image that has no name is refused when it is packed.
		if tagged, digest, err := extraNames(extra, pin); err == nil {
			names = append(names, tagged)
			if leadsTo(extra.NameDigest, digest, pin) {
				digest = cmp.Or(extra.NameDigest, digest)
			}
			if digest != "" {
				names = append(names, tagged+"@"+digest)
			}
		}
	}
	for i, name := range names {
		if named, err := reference.ParseDockerRef(name); err == nil {
			names[i] = named.String()
		}
	}
	return names
}
