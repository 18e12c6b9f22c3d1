package images

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"hyperpack/internal/lib/oci"
	"hyperpack/internal/model/releaseinfo"
)

// The media types that lead to an image, as OCI and Docker name them. A layout may list any other.
var (
	manifestTypes = []string{
		"application/vnd.oci.image.index.v1+json", "application/vnd.docker.distribution.manifest.list.v2+json",
		"application/vnd.oci.image.manifest.v1+json", "application/vnd.docker.distribution.manifest.v2+json",
	}
	configTypes = []string{"application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json"}
)

type descriptor struct {
	MediaType, Digest string
	Annotations       map[string]string
	Platform          *struct{ OS, Architecture, Variant string }
}

// mayBeImage passes over attestations too, which are filed under the platform "unknown".
func (d descriptor) mayBeImage() bool {
	return slices.Contains(manifestTypes, d.MediaType) && (d.Platform == nil || d.Platform.OS != "unknown")
}

// name returns what containerd calls the entry. OCI's own annotation is often a bare tag, which names nothing.
func (d descriptor) name() string {
	reference := d.Annotations["org.opencontainers.image.ref.name"]
	if !strings.ContainsAny(reference, "/:") {
		reference = ""
	}
	return cmp.Or(d.Annotations[oci.ContainerdName], reference)
}

// manifest is an image's manifest or an index of them.
type manifest struct {
	Config    descriptor
	Manifests []descriptor
}

// choose returns the digest of the entry that containerd would run, or else of one that some machines can.
func (m manifest) choose(arch string) string {
	var unstated, demanding string
	for _, child := range m.Manifests {
		switch on := child.Platform; {
		case !child.mayBeImage():
		case on == nil:
			unstated = cmp.Or(unstated, child.Digest)
		case on.OS != "linux" || on.Architecture != arch:
		case oci.IsBaseline(arch, on.Variant):
			return child.Digest
		default:
			demanding = cmp.Or(demanding, child.Digest)
		}
	}
	return cmp.Or(unstated, demanding)
}

func (d documents) ociImages(arch string) ([]releaseinfo.Image, error) {
	var top manifest
	if err := d.decode("index.json", &top); err != nil {
		return nil, err
	}
	var images []releaseinfo.Image
	configs := map[string]descriptor{}
	for _, entry := range top.Manifests {
		if !entry.mayBeImage() {
			continue
		}
		if _, known := configs[entry.Digest]; !known {
			config, err := d.configOf(entry.Digest, arch)
			if err != nil {
				return nil, err
			}
			// A layout may leave out a blob that the runtime has already.
			if slices.Contains(configTypes, config.MediaType) && d.has(oci.BlobPath(config.Digest)) {
				if err := d.checkPlatform(oci.BlobPath(config.Digest), arch); err != nil {
					return nil, err
				}
			}
			configs[entry.Digest] = config
		}
		if config := configs[entry.Digest]; slices.Contains(configTypes, config.MediaType) {
			image := releaseinfo.Image{ID: config.Digest, Digest: entry.Digest}
			if name := entry.name(); name != "" {
				image.Tags = []string{name}
			}
			images = append(images, image)
		}
	}
	return images, nil
}

// configOf follows indexes down to this architecture's manifest, and returns its config.
func (d documents) configOf(digest, arch string) (descriptor, error) {
	for range maxIndexDepth {
		var next manifest
		if err := d.decode(oci.BlobPath(digest), &next); err != nil {
			return descriptor{}, err
		}
		if next.Config.Digest != "" {
			return next.Config, nil
		}
		if digest = next.choose(arch); digest == "" {
			return descriptor{}, wrongPlatform(next.platforms(), arch)
		}
	}
	return descriptor{}, fmt.Errorf("its indexes nest more than %d deep", maxIndexDepth)
}
