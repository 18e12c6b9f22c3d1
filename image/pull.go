package image

import (
	"fmt"
	"io"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/oci"
)

// Pull returns a registry's image for a Linux architecture. Layers are fetched when they are opened.
func Pull(reference name.Reference, arch string, options ...remote.Option) (Image, error) {
	found, err := remote.Get(reference, append(options, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))...)
	if err != nil {
		return Image{}, err
	}
	source, err := baseline(found, arch)
	if err != nil {
		return Image{}, err
	}
	return adopt(source)
}

// baseline prefers the variant that every machine runs. The library takes whichever comes first.
func baseline(found *remote.Descriptor, arch string) (v1.Image, error) {
	if !found.MediaType.IsIndex() {
		return found.Image()
	}
	index, err := found.ImageIndex()
	if err != nil {
		return nil, err
	}
	listed, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	for _, d := range listed.Manifests {
		if on := d.Platform; d.MediaType.IsImage() && on != nil && on.OS == "linux" && on.Architecture == arch &&
			oci.IsBaseline(arch, on.Variant) {
			return index.Image(d.Digest)
		}
	}
	return found.Image()
}

// adopt keeps an image's manifest and config byte for byte, and so its digest and ID.
func adopt(source v1.Image) (Image, error) {
	described, err := partial.Descriptor(source)
	if err != nil {
		return Image{}, err
	}
	// The library reads the config whole, whatever size the manifest claims for it.
	if parsed, err := source.Manifest(); err != nil {
		return Image{}, err
	} else if size := parsed.Config.Size; size < 0 || size > oci.MaxDocument {
		return Image{}, fmt.Errorf("its config claims %d bytes, and may have %d", size, oci.MaxDocument)
	}
	manifest, err := source.RawManifest()
	if err != nil {
		return Image{}, err
	}
	config, err := source.RawConfigFile()
	if err != nil {
		return Image{}, err
	}
	documents := map[digest.Digest][]byte{digest.FromBytes(manifest): manifest, digest.FromBytes(config): config}
	descriptor := ocispec.Descriptor{MediaType: string(described.MediaType), Digest: digest.FromBytes(manifest), Size: int64(len(manifest))}
	return Load(descriptor, func(d ocispec.Descriptor) (io.ReadCloser, error) {
		if data, ok := documents[d.Digest]; ok {
			return fstree.Bytes(data).Open()
		}
		layer, err := source.LayerByDigest(v1.Hash{Algorithm: d.Digest.Algorithm().String(), Hex: d.Digest.Encoded()})
		if err != nil {
			return nil, err
		}
		return layer.Compressed()
	})
}
