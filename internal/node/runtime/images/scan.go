package images

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"

	"hyperpack/internal/lib/oci"
	"hyperpack/internal/model/releaseinfo"
)

// The limits on an image archive, far above real use.
const (
	maxEntries       = 100_000
	maxEntrySize     = 256 << 30
	maxDocumentsSize = 64 << 20
	maxIndexDepth    = 4
)

// documents are an archive's JSON files by path.
type documents map[string][]byte

// scan lists the images in a plain tar.
func scan(r io.Reader, arch string) ([]releaseinfo.Image, error) {
	found, err := readDocuments(r)
	if err != nil {
		return nil, err
	}
	var images []releaseinfo.Image
	switch {
	case oci.IsLayout(found.has):
		images, err = found.ociImages(arch)
	case found.has(oci.DockerManifestFile):
		images, err = found.dockerImages(arch)
	}
	if err != nil {
		return nil, err
	}
	if len(images) == 0 {
		return nil, errors.New("it holds no image; name an archive such as `docker save` writes")
	}
	ids := map[string]string{}
	for i, image := range images {
		if len(image.Tags) == 0 {
			return nil, fmt.Errorf("image %s has no name, so no pod could use it; "+
				"save it by a full name, such as example.com/app:1", image.ID)
		}
		for _, tag := range image.Tags {
			if err := CheckName(tag); err != nil {
				return nil, err
			}
			// containerd would keep the last, whatever platform that is for.
			name := fullName(tag)
			if id, taken := ids[name]; taken && id != image.ID {
				return nil, fmt.Errorf("it names two images %s; save only the one for this machine", name)
			}
			ids[name] = image.ID
		}
		images[i].Name = image.Tags[0]
	}
	return images, nil
}

func readDocuments(r io.Reader) (documents, error) {
	found, total := documents{}, 0
	reader := tar.NewReader(r)
	for range maxEntries {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return found, nil
		} else if err != nil {
			return nil, fmt.Errorf("it is cut short, or is not a tar archive (plain, gzip or zstd): %w", err)
		}
		switch {
		case !filepath.IsLocal(header.Name):
			return nil, fmt.Errorf("its entry %q lies outside the archive", header.Name)
		case path.IsAbs(header.Linkname) || !filepath.IsLocal(path.Join(path.Dir(header.Name), header.Linkname)):
			return nil, fmt.Errorf("its link %q leads outside the archive", header.Name)
		case header.Size > maxEntrySize:
			return nil, fmt.Errorf("its entry %q claims %d bytes, and the limit is %d GiB", header.Name, header.Size, maxEntrySize>>30)
		case header.Size > oci.MaxDocument:
			continue
		}
		data, err := io.ReadAll(reader)
		if err != nil {
			return nil, fmt.Errorf("it is cut short in %s: %w", header.Name, err)
		}
		if !json.Valid(data) {
			continue
		}
		if total += len(data) + len(header.Name); total > maxDocumentsSize {
			return nil, fmt.Errorf("it holds over %d MiB of manifests and configs; split it up", maxDocumentsSize>>20)
		}
		found[path.Clean(header.Name)] = data
	}
	return nil, fmt.Errorf("it has over %d entries; split it up", maxEntries)
}

func (d documents) has(name string) bool { return d[name] != nil }

func (d documents) decode(name string, into any) error {
	data, ok := d[path.Clean(name)]
	if !ok {
		return fmt.Errorf("it lacks %q, or that is not JSON of at most %d MiB", name, oci.MaxDocument>>20)
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (d documents) dockerImages(arch string) ([]releaseinfo.Image, error) {
	var entries []struct {
		Config   string
		RepoTags []string
	}
	if err := d.decode(oci.DockerManifestFile, &entries); err != nil {
		return nil, err
	}
	var images []releaseinfo.Image
	ids := map[string]string{}
	for _, entry := range entries {
		config := path.Clean(entry.Config)
		if ids[config] == "" {
			if err := d.checkPlatform(config, arch); err != nil {
				return nil, err
			}
			ids[config] = fmt.Sprintf("sha256:%x", sha256.Sum256(d[config]))
		}
		images = append(images, releaseinfo.Image{Tags: entry.RepoTags, ID: ids[config]})
	}
	return images, nil
}
