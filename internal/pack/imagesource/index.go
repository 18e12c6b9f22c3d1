package imagesource

import (
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/opencontainers/go-digest"
)

// indexOf returns the digest of the index in which a layout lists the pinned image, or "". The layout
// has just been read, and its indexes checked against their digests.
func (f *Fetcher) indexOf(pin Pin) digest.Digest {
	dir, isLayout := pin.Source.Layout()
	if !isLayout {
		return ""
	}
	top, err := layout.ImageIndexFromPath(f.Spec.Path(dir))
	for _, entry := range listed(top, err) {
		if entry.MediaType.IsIndex() && slices.ContainsFunc(listed(top.ImageIndex(entry.Digest)), func(child v1.Descriptor) bool {
			return child.Digest.String() == pin.Digest.String()
		}) {
			return digest.Digest(entry.Digest.String())
		}
	}
	return ""
}

func listed(index v1.ImageIndex, err error) []v1.Descriptor {
	if err != nil {
		return nil
	}
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil
	}
	return manifest.Manifests
}
