// Package image builds container images from layers, and reads and writes them as archives, OCI
// layouts and registry repositories. It knows nothing of what the layers hold.
package image

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/oci"
)

// rootFSType is the only kind of root file system that the image spec knows.
const rootFSType = "layers"

// errArtefact marks a manifest of something else than an image, such as a signature or a chart.
var errArtefact = errors.New("not a container image")

// Blob is a descriptor, and a way to read the bytes that it describes.
type Blob struct {
	ocispec.Descriptor
	Open func() (io.ReadCloser, error)
}

func (b Blob) content() fstree.Content {
	return fstree.Content{Size: b.Size, Open: b.Open, SHA256: b.Digest.Encoded()}
}

// decode reads a JSON document, and checks it against its digest.
func (b Blob) decode(document any) error {
	if b.Size < 0 || b.Size > oci.MaxDocument {
		return fmt.Errorf("blob %s has %d bytes, and a manifest or config may have %d", b.Digest, b.Size, oci.MaxDocument)
	}
	data, err := b.content().ReadAll()
	if err != nil {
		return fmt.Errorf("blob %s: %w", b.Digest, err)
	}
	if digest.FromBytes(data) != b.Digest {
		return fmt.Errorf("blob %s does not match its digest", b.Digest)
	}
	return json.Unmarshal(data, document)
}

func jsonBlob(mediaType string, document any) (Blob, error) {
	data, err := json.Marshal(document)
	descriptor := ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	return Blob{Descriptor: descriptor, Open: fstree.Bytes(data).Open}, err
}

// Layer is a tar stream, usually compressed.
type Layer struct {
	Blob
	// DiffID is the digest of the uncompressed stream.
	DiffID digest.Digest
}

// Image is an image for one platform, which its manifest's descriptor names.
type Image struct {
	Manifest Blob
	Config   Blob
	Layers   []Blob
}

// Addition is what Append puts on top of a base.
type Addition struct {
	Layer Layer
	// History says where the layer came from. Its time becomes the image's.
	History ocispec.History
	// Config replaces the base's, except that the base's environment variables stay.
	Config      ocispec.ImageConfig
	Annotations map[string]string
}

// Scratch returns the empty base for a Linux architecture.
func Scratch(arch string) (Image, error) {
	return assemble(ocispec.Image{
		Platform: ocispec.Platform{OS: "linux", Architecture: arch},
		RootFS:   ocispec.RootFS{Type: rootFSType, DiffIDs: []digest.Digest{}},
	}, nil, nil)
}

// Append returns an OCI image made of base and one more layer.
func Append(base Image, addition Addition) (Image, error) {
	var config ocispec.Image
	if err := base.Config.decode(&config); err != nil {
		return Image{}, err
	}
	// A history, if there is one, must account for every layer.
	if len(config.History) > 0 || len(base.Layers) == 0 {
		config.History = append(config.History, addition.History)
	}
	addition.Config.Env = mergeEnv(config.Config.Env, addition.Config.Env)
	config.Created, config.Config = addition.History.Created, addition.Config
	config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, addition.Layer.DiffID)
	layers := append(slices.Clone(base.Layers), addition.Layer.Blob)
	for i, layer := range layers {
		layers[i].MediaType = oci.LayerType(layer.MediaType)
	}
	return assemble(config, layers, addition.Annotations)
}

// mergeEnv adds the variables that base does not set.
func mergeEnv(base, defaults []string) []string {
	for _, setting := range defaults {
		name, _, _ := strings.Cut(setting, "=")
		if !slices.ContainsFunc(base, func(other string) bool { return strings.HasPrefix(other, name+"=") }) {
			base = append(base, setting)
		}
	}
	return base
}

func assemble(config ocispec.Image, layers []Blob, annotations map[string]string) (Image, error) {
	configBlob, err := jsonBlob(ocispec.MediaTypeImageConfig, config)
	if err != nil {
		return Image{}, err
	}
	manifest := ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest,
		Config: configBlob.Descriptor, Layers: []ocispec.Descriptor{}, Annotations: annotations,
	}
	for _, layer := range layers {
		manifest.Layers = append(manifest.Layers, layer.Descriptor)
	}
	manifestBlob, err := jsonBlob(manifest.MediaType, manifest)
	manifestBlob.Platform = &config.Platform
	return Image{Manifest: manifestBlob, Config: configBlob, Layers: layers}, err
}

// Load returns the image that a manifest describes. open finds a blob's bytes.
func Load(descriptor ocispec.Descriptor, open func(ocispec.Descriptor) (io.ReadCloser, error)) (Image, error) {
	blob := func(d ocispec.Descriptor) Blob {
		return Blob{Descriptor: d, Open: func() (io.ReadCloser, error) { return open(d) }}
	}
	if err := checkDigest(descriptor); err != nil {
		return Image{}, err
	}
	img := Image{Manifest: blob(ocispec.Descriptor{MediaType: descriptor.MediaType, Digest: descriptor.Digest, Size: descriptor.Size})}
	var manifest ocispec.Manifest
	if err := img.Manifest.decode(&manifest); err != nil {
		return Image{}, err
	}
	// A registry wants a manifest pushed under the type that it states, whatever it was filed as.
	img.Manifest.MediaType = cmp.Or(manifest.MediaType, descriptor.MediaType)
	if !types.MediaType(img.Manifest.MediaType).IsImage() {
		return Image{}, fmt.Errorf("%s has the type %q, which is not that of an image's manifest",
			descriptor.Digest, img.Manifest.MediaType)
	}
	if !types.MediaType(manifest.Config.MediaType).IsConfig() {
		return Image{}, fmt.Errorf("manifest %s is %w: its config has the type %q",
			descriptor.Digest, errArtefact, manifest.Config.MediaType)
	}
	for _, d := range append([]ocispec.Descriptor{manifest.Config}, manifest.Layers...) {
		if err := checkDigest(d); err != nil {
			return Image{}, err
		}
		img.Layers = append(img.Layers, blob(d))
	}
	img.Config, img.Layers = img.Layers[0], img.Layers[1:]
	var config ocispec.Image
	if err := img.Config.decode(&config); err != nil {
		return Image{}, err
	}
	if kind := config.RootFS.Type; kind != "" && kind != rootFSType {
		return Image{}, fmt.Errorf("manifest %s has a root file system of the type %q, and runtimes know only %q",
			descriptor.Digest, kind, rootFSType)
	}
	if len(config.RootFS.DiffIDs) != len(img.Layers) {
		return Image{}, fmt.Errorf("manifest %s has %d layers, but its config lists %d",
			descriptor.Digest, len(img.Layers), len(config.RootFS.DiffIDs))
	}
	img.Manifest.Platform = &config.Platform
	return img, nil
}

// checkDigest matters because a digest becomes a file's name.
func checkDigest(d ocispec.Descriptor) error {
	if d.Digest.Validate() != nil || d.Digest.Algorithm() != digest.SHA256 {
		return fmt.Errorf("%q is not a SHA-256 digest", d.Digest)
	}
	return nil
}

// Blobs returns the layers, the config and the manifest.
func (i Image) Blobs() []Blob { return append(slices.Clone(i.Layers), i.Config, i.Manifest) }
