package images

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
)

// Archive is a tar of images, and what it is known to hold.
type Archive struct {
	Name   string
	Images []releaseinfo.Image
	// parts are the files that, end to end, make the archive.
	parts []string
	// ofRelease marks images that are unpinned when a later release retires them.
	ofRelease bool
}

// OfRelease returns the archives of a release whose data folder and binary are at these paths.
func OfRelease(platform *releaseinfo.Platform, dataDir, binary string) []Archive {
	var archives []Archive
	if len(platform.Images) > 0 {
		parts := []string{filepath.Join(dataDir, installtree.ImagesHeadName), binary, filepath.Join(dataDir, installtree.ImagesTailName)}
		archives = append(archives, Archive{Name: "the release's images", Images: platform.Images, parts: parts, ofRelease: true})
	}
	for i, image := range platform.ExtraImages {
		parts := []string{filepath.Join(dataDir, installtree.ExtraImageName(i))}
		archives = append(archives, Archive{Name: image.Name, Images: []releaseinfo.Image{image}, parts: parts, ofRelease: true})
	}
	return archives
}

// FromFile reads the list of images in a docker or OCI archive: plain, gzip or zstd.
func FromFile(path, arch string) (Archive, error) {
	archive := Archive{Name: path, parts: []string{path}}
	if info, err := os.Stat(path); err != nil {
		return archive, err
	} else if !info.Mode().IsRegular() {
		return archive, fmt.Errorf("%s is not a file; name an image archive, such as `docker save` writes", path)
	}
	err := archive.read(func(r io.Reader) (err error) {
		archive.Images, err = scan(r, arch)
		return err
	})
	if err != nil {
		return archive, fmt.Errorf("%s: %w", path, err)
	}
	return archive, nil
}

// maxWindow is what `zstd --long` uses, and bounds the memory that an archive can ask for.
const maxWindow = 128 << 20

// read hands use the plain tar.
func (a Archive) read(use func(io.Reader) error) error {
	var parts []io.Reader
	for _, path := range a.parts {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		parts = append(parts, file)
	}
	raw := bufio.NewReaderSize(io.MultiReader(parts...), 1<<20)
	magic, err := raw.Peek(4)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		plain, err := gzip.NewReader(raw)
		if err != nil {
			return err
		}
		return use(plain)
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")):
		plain, err := zstd.NewReader(raw, zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return err
		}
		defer plain.Close()
		return use(plain)
	}
	return use(raw)
}

// tagsOf returns every name of the images, those by digest too.
func tagsOf(images []releaseinfo.Image) (tags []string) {
	for _, image := range images {
		tags = append(append(tags, image.Tags...), image.ByDigest...)
	}
	return tags
}
