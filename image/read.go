package image

import (
	"archive/tar"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"hyperpack/internal/lib/oci"
)

// Limits on what is read, far above real images.
const (
	maxArchiveEntries = 100_000
	maxManifests      = 10_000
	maxIndexDepth     = 4
)

// opener opens a file of a layout by its slash-separated name.
type opener func(name string) (io.ReadCloser, error)

func (open opener) has(name string) bool {
	file, err := open(name)
	if err == nil {
		file.Close()
	}
	return err == nil
}

// ReadLayout returns the images of an OCI layout, of every platform. Layers are not read yet.
func ReadLayout(dir string) ([]Tagged, error) {
	return readLayout(func(name string) (io.ReadCloser, error) { return os.Open(filepath.Join(dir, name)) })
}

// ReadArchive returns the images of an uncompressed docker or OCI archive. Layers are not read yet.
func ReadArchive(file string) ([]Tagged, error) {
	open, err := indexArchive(file)
	if err != nil {
		return nil, err
	}
	// Only the OCI half of an archive holds the original manifests, and so keeps their digests.
	if oci.IsLayout(open.has) {
		return readLayout(open)
	}
	return readDockerArchive(file, open)
}

func readJSON(open opener, name string, document any) error {
	file, err := open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := json.NewDecoder(io.LimitReader(file, oci.MaxDocument)).Decode(document); err != nil {
		return fmt.Errorf("%s is not valid JSON of at most %d MiB: %w", name, oci.MaxDocument>>20, err)
	}
	return nil
}

func readLayout(open opener) ([]Tagged, error) {
	var index ocispec.Index
	if err := readJSON(open, ocispec.ImageIndexFile, &index); err != nil {
		return nil, err
	}
	reader := layoutReader{open: func(d ocispec.Descriptor) (io.ReadCloser, error) { return open(oci.BlobPath(d.Digest)) }}
	for _, d := range index.Manifests {
		if err := reader.visit(d, cmp.Or(d.Annotations[oci.ContainerdName], d.Annotations[ocispec.AnnotationRefName]), 0); err != nil {
			return nil, err
		}
	}
	return reader.images, nil
}

type layoutReader struct {
	open    func(ocispec.Descriptor) (io.ReadCloser, error)
	images  []Tagged
	visited int
}

func (r *layoutReader) visit(d ocispec.Descriptor, tag string, depth int) error {
	if r.visited++; r.visited > maxManifests || depth > maxIndexDepth {
		return fmt.Errorf("more than %d manifests, or indexes nested more than %d deep", maxManifests, maxIndexDepth)
	}
	// A layout may list anything. Attestations are filed under the platform "unknown".
	kind := types.MediaType(d.MediaType)
	if !kind.IsIndex() && !kind.IsImage() || d.Platform != nil && d.Platform.OS == "unknown" {
		return nil
	}
	if err := checkDigest(d); err != nil {
		return err
	}
	if kind.IsIndex() {
		var index ocispec.Index
		if err := (Blob{d, func() (io.ReadCloser, error) { return r.open(d) }}).decode(&index); err != nil {
			return err
		}
		for _, child := range index.Manifests {
			// `docker save` keeps the whole index, but only the platforms that were pulled.
			if err := r.visit(child, tag, depth+1); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		return nil
	}
	at := slices.IndexFunc(r.images, func(img Tagged) bool { return img.Manifest.Digest == d.Digest })
	if at < 0 {
		img, err := Load(d, r.open)
		if errors.Is(err, errArtefact) {
			return nil
		} else if err != nil {
			return err
		}
		at, r.images = len(r.images), append(r.images, Tagged{Image: img})
	}
	if tag != "" {
		r.images[at].Tags = append(r.images[at].Tags, tag)
	}
	return nil
}

// indexArchive notes where each file lies in a tar. Nothing is unpacked, so no name can do harm.
func indexArchive(name string) (opener, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	type span struct{ offset, size int64 }
	spans := map[string]span{}
	for reader, count := tar.NewReader(file), 0; ; count++ {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%s is not a whole, uncompressed tar archive: %w", name, err)
		}
		if count == maxArchiveEntries {
			return nil, fmt.Errorf("%s has more than %d entries", name, maxArchiveEntries)
		}
		if !filepath.IsLocal(header.Name) {
			return nil, fmt.Errorf("%s has the entry %q, which leads outside it", name, header.Name)
		}
		offset, err := file.Seek(0, io.SeekCurrent)
		if err != nil {
			return nil, err
		}
		if header.Typeflag == tar.TypeReg {
			spans[path.Clean(header.Name)] = span{offset, header.Size}
		}
	}
	return func(entry string) (io.ReadCloser, error) {
		span, ok := spans[entry]
		if !ok {
			return nil, fmt.Errorf("%s in %s: %w", entry, name, fs.ErrNotExist)
		}
		file, err := os.Open(name)
		return struct {
			io.Reader
			io.Closer
		}{io.NewSectionReader(file, span.offset, span.size), file}, err
	}, nil
}

// readDockerArchive reads the form from before Docker 25, which has no manifest of its own to keep.
func readDockerArchive(file string, open opener) ([]Tagged, error) {
	var entries []dockerEntry
	if err := readJSON(open, oci.DockerManifestFile, &entries); err != nil {
		return nil, err
	}
	if len(entries) != 1 {
		return nil, fmt.Errorf("%s holds %d images; save the one that you want in an archive of its own", file, len(entries))
	}
	// The library reads the config whole, so its size is checked first.
	var config ocispec.Image
	if err := readJSON(open, path.Clean(entries[0].Config), &config); err != nil {
		return nil, err
	}
	source, err := tarball.ImageFromPath(file, nil)
	if err != nil {
		return nil, err
	}
	img, err := adopt(source)
	return []Tagged{{Image: img, Tags: entries[0].RepoTags}}, err
}
