// Package ocilayout reads the OCI layouts that a release holds, strictly: each name with the very
// index or manifest that it stands for, and nothing missing.
package ocilayout

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"hyperpack/image"
	"hyperpack/internal/lib/oci"
	"hyperpack/internal/model/artefact"
)

const (
	// Dir is the layout's folder in a release.
	Dir = artefact.LayoutDir
	// maxNames and maxPlatforms are far above any release.
	maxNames, maxPlatforms = 1000, 16
)

// Named is one entry of a layout's index.json.
type Named struct {
	// Name is a full reference.
	Name string
	// Top is an index of Images, or the manifest of the only one.
	Top    image.Blob
	Images []image.Image
}

// Opener opens a file of a layout by its slash-separated name.
type Opener func(name string) (io.ReadCloser, error)

// Visit calls visit for each name in a layout. It checks indexes, manifests and configs against
// their digests, and does not read layers.
func Visit(open Opener, visit func(Named) error) error {
	top, _, err := readIndex(open, ocispec.ImageIndexFile, maxNames)
	if err != nil {
		return err
	}
	for _, d := range top.Manifests {
		name := d.Annotations[ocispec.AnnotationRefName]
		if other := d.Annotations[oci.ContainerdName]; name == "" || other != name {
			return fmt.Errorf("%s names one image both %q and %q", ocispec.ImageIndexFile, name, other)
		}
		named, err := load(open, name, d)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if err := visit(named); err != nil {
			return err
		}
	}
	return nil
}

func load(open Opener, name string, top ocispec.Descriptor) (Named, error) {
	if err := top.Digest.Validate(); err != nil {
		return Named{}, fmt.Errorf("%q: %w", top.Digest, err)
	}
	openBlob := func(d ocispec.Descriptor) (io.ReadCloser, error) { return open(oci.BlobPath(d.Digest)) }
	named := Named{Name: name, Top: image.Blob{Descriptor: top, Open: func() (io.ReadCloser, error) { return openBlob(top) }}}
	manifests := []ocispec.Descriptor{top}
	if top.MediaType == ocispec.MediaTypeImageIndex {
		index, data, err := readIndex(open, oci.BlobPath(top.Digest), maxPlatforms)
		if err != nil {
			return Named{}, err
		} else if digest.FromBytes(data) != top.Digest || int64(len(data)) != top.Size {
			return Named{}, fmt.Errorf("blob %s does not match its digest or size", top.Digest)
		}
		manifests = index.Manifests
	}
	for _, d := range manifests {
		img, err := image.Load(d, openBlob)
		if err != nil {
			return Named{}, err
		}
		// Runtimes choose by what the index says, and never look whether it is true.
		if actual := img.Manifest.Platform; d.Platform == nil ||
			d.Platform.OS != actual.OS || d.Platform.Architecture != actual.Architecture {
			return Named{}, fmt.Errorf("manifest %s is for %s/%s, but is not filed under that platform",
				d.Digest, actual.OS, actual.Architecture)
		}
		named.Images = append(named.Images, img)
	}
	return named, nil
}

func readIndex(open Opener, name string, maxEntries int) (index ocispec.Index, data []byte, err error) {
	file, err := open(name)
	if err != nil {
		return index, nil, err
	}
	defer file.Close()
	if data, err = io.ReadAll(io.LimitReader(file, oci.MaxDocument)); err != nil {
		return index, nil, err
	}
	if err := json.Unmarshal(data, &index); err != nil {
		return index, nil, fmt.Errorf("%s is not an index of at most %d MiB: %w", name, oci.MaxDocument>>20, err)
	}
	if count := len(index.Manifests); count == 0 || count > maxEntries {
		return index, nil, fmt.Errorf("%s has %d entries, and should have from 1 to %d", name, count, maxEntries)
	}
	return index, data, nil
}
