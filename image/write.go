package image

import (
	"io"
	"time"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/oci"
)

// Tagged is an image with its names, each a full reference such as example.com/app:v1.
type Tagged struct {
	Image
	Tags []string
}

// dockerEntry is one image in a docker archive's manifest.json.
type dockerEntry struct {
	Config   string
	RepoTags []string
	Layers   []string
}

// File is a file of a layout.
type File struct {
	Path string
	Blob Blob
}

// layout gathers an OCI layout's files, each blob once, in the order in which they are added.
type layout struct {
	files []File
	added map[string]bool
	names []ocispec.Descriptor
}

func (l *layout) add(blobs ...Blob) {
	if l.added == nil {
		l.added = map[string]bool{}
	}
	for _, blob := range blobs {
		if name := oci.BlobPath(blob.Digest); !l.added[name] {
			l.added[name] = true
			l.files = append(l.files, File{name, blob})
		}
	}
}

func (l *layout) name(d ocispec.Descriptor, tag string) {
	d.Annotations = map[string]string{oci.ContainerdName: tag, ocispec.AnnotationRefName: tag}
	l.names = append(l.names, d)
}

func (l *layout) addJSON(name string, document any) error {
	blob, err := jsonBlob("", document)
	l.files = append(l.files, File{name, blob})
	return err
}

func (l *layout) finish() error {
	if err := l.addJSON(ocispec.ImageIndexFile, newIndex(l.names)); err != nil {
		return err
	}
	return l.addJSON(ocispec.ImageLayoutFile, ocispec.ImageLayout{Version: ocispec.ImageLayoutVersion})
}

func newIndex(manifests []ocispec.Descriptor) ocispec.Index {
	if manifests == nil {
		manifests = []ocispec.Descriptor{}
	}
	return ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: manifests}
}

// WriteArchive writes one tar that is both a docker archive and an OCI layout.
func WriteArchive(w io.Writer, images []Tagged, modified time.Time) error {
	return WriteArchiveWithout(w, images, modified, nil)
}

// WriteArchiveWithout is WriteArchive, but leaves out the layers with these digests, which the reader has from elsewhere.
func WriteArchiveWithout(w io.Writer, images []Tagged, modified time.Time, layers []string) error {
	l := layout{added: map[string]bool{}}
	for _, digest := range layers {
		l.added[oci.BlobPath(digest)] = true
	}
	// Layers come first, so that archives of images with the same layers start with the same bytes.
	for _, img := range images {
		l.add(img.Layers...)
	}
	var docker []dockerEntry
	for _, img := range images {
		l.add(img.Config, img.Manifest)
		entry := dockerEntry{Config: oci.BlobPath(img.Config.Digest), RepoTags: img.Tags}
		for _, layer := range img.Layers {
			entry.Layers = append(entry.Layers, oci.BlobPath(layer.Digest))
		}
		docker = append(docker, entry)
		for _, tag := range img.Tags {
			l.name(img.Manifest.Descriptor, tag)
		}
		if len(img.Tags) == 0 {
			l.names = append(l.names, img.Manifest.Descriptor)
		}
	}
	if err := l.addJSON(oci.DockerManifestFile, docker); err != nil {
		return err
	}
	if err := l.finish(); err != nil {
		return err
	}
	entries := []fstree.Entry{fstree.Dir("blobs", 0o755), fstree.Dir("blobs/sha256", 0o755)}
	for _, file := range l.files {
		entries = append(entries, fstree.File(file.Path, 0o644, file.Blob.content()))
	}
	return fstree.WriteTar(w, entries, modified)
}

// Layout returns the files of an OCI layout that has, under each tag, an index of the images which
// carry that tag: one for each platform.
func Layout(images []Tagged) ([]File, error) {
	var l layout
	var tags []string
	platforms := map[string][]ocispec.Descriptor{}
	for _, img := range images {
		l.add(img.Blobs()...)
		for _, tag := range img.Tags {
			if platforms[tag] == nil {
				tags = append(tags, tag)
			}
			platforms[tag] = append(platforms[tag], img.Manifest.Descriptor)
		}
	}
	for _, tag := range tags {
		index, err := jsonBlob(ocispec.MediaTypeImageIndex, newIndex(platforms[tag]))
		if err != nil {
			return nil, err
		}
		l.add(index)
		l.name(index.Descriptor, tag)
	}
	err := l.finish()
	return l.files, err
}
