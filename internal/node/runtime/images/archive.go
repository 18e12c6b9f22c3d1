package images

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"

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
	// shared are the digests of the layers that it lacks, and lenders the archives that hold them.
	shared, lenders []string
	// ofRelease marks images that are deleted once later releases have replaced them.
	ofRelease bool
}

// OfRelease returns the archives of a release whose data folder and binary are at these paths.
func OfRelease(platform *releaseinfo.Platform, dataDir, binary string) []Archive {
	var archives []Archive
	if len(platform.Images) > 0 {
		parts := []string{filepath.Join(dataDir, installtree.ImagesHeadName), binary, filepath.Join(dataDir, installtree.ImagesTailName)}
		archives = append(archives, Archive{Name: "the release's images", Images: platform.Images, parts: parts, ofRelease: true})
	}
	var paths []string
	for i, image := range platform.ExtraImages {
		paths = append(paths, filepath.Join(dataDir, installtree.ExtraImageName(i)))
		archive := Archive{Name: image.Name, Images: []releaseinfo.Image{image}, parts: paths[i : i+1], ofRelease: true}
		if len(image.SharedLayers) > 0 {
			archive.shared, archive.lenders = image.SharedLayers, paths[:i]
		}
		archives = append(archives, archive)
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
	var files []io.ReaderAt
	for _, path := range slices.Concat(a.lenders, a.parts) {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		files = append(files, file)
	}
	parts, err := installtree.SharedEntries(a.shared, files[:len(a.lenders)])
	if err != nil {
		return err
	}
	for _, file := range files[len(a.lenders):] {
		parts = append(parts, io.NewSectionReader(file, 0, math.MaxInt64))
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
