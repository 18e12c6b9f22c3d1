// Package imagesource pins and fetches the images that a spec takes from elsewhere: other bases and
// extra images.
package imagesource

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"hyperpack/image"
	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/oci"
	"hyperpack/internal/lib/progress"
	"hyperpack/internal/pack/cache"
	"hyperpack/internal/pack/spec"
)

// maxBlob is the size limit of one layer.
const maxBlob = 16 << 30

// Pin is what a source gave for one architecture.
type Pin struct {
	Source spec.Source `json:"source"`
	Arch   string      `json:"arch"`
	// Name is the full reference that the image came under, if it had one.
	Name   string        `json:"name,omitempty"`
	Digest digest.Digest `json:"digest"`
	ID     digest.Digest `json:"id"`
	// Index is the digest of the index that a layout lists the image in, if any.
	Index digest.Digest `json:"index,omitempty"`
}

// Fetcher reaches the sources of one spec.
type Fetcher struct {
	Spec     *spec.Spec
	Cache    *cache.Cache
	Remote   []remote.Option
	Offline  bool
	Progress progress.Reporter
}

// Pin notes which image a source stands for now.
func (f *Fetcher) Pin(source spec.Source, arch string) (Pin, error) {
	img, err := f.find(Pin{Source: source, Arch: arch})
	if err != nil {
		return Pin{}, err
	}
	pin := Pin{Source: source, Arch: arch, Digest: img.Manifest.Digest, ID: img.Config.Digest}
	pin.Index = f.indexOf(pin)
	for _, tag := range img.Tags {
		if pin.Name, err = spec.FullName(tag); err == nil {
			break
		}
	}
	return pin, nil
}

func (pin Pin) check(img image.Image) error {
	// An old docker archive has no manifest, and the one made for it may change with the compressor.
	if _, archive := pin.Source.Archive(); img.Config.Digest != pin.ID || (!archive && img.Manifest.Digest != pin.Digest) {
		return fmt.Errorf("%s is no longer the image that the lock pins (%s); "+
			"restore it, or run `hyperpack lock --update`", pin.Source, pin.Digest)
	}
	return nil
}

// CheckLocal refuses a layout or archive that has changed since it was pinned, which a warm cache
// would hide until somebody builds with a cold one. One that is gone is left to the cache.
func (f *Fetcher) CheckLocal(pin Pin) error {
	if pin.Source.Reference() != nil {
		return nil
	}
	img, err := f.find(pin)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return pin.check(img.Image)
}

// find looks the image up, by the pin's digest where it has one and the source allows that.
func (f *Fetcher) find(pin Pin) (image.Tagged, error) {
	images, err := f.list(pin)
	if err != nil {
		return image.Tagged{}, fmt.Errorf("cannot read the image %s: %w", pin.Source, err)
	}
	var platforms []string
	images = slices.DeleteFunc(images, func(img image.Tagged) bool {
		platform := img.Manifest.Platform.OS + "/" + img.Manifest.Platform.Architecture
		platforms = append(platforms, platform)
		return platform != "linux/"+pin.Arch
	})
	baseline := func(img image.Tagged) bool { return oci.IsBaseline(pin.Arch, img.Manifest.Platform.Variant) }
	if slices.ContainsFunc(images, baseline) {
		images = slices.DeleteFunc(images, func(img image.Tagged) bool { return !baseline(img) })
	}
	switch len(images) {
	case 0:
		return image.Tagged{}, fmt.Errorf("%s has no image for linux/%s, only for [%s]",
			pin.Source, pin.Arch, strings.Join(platforms, ", "))
	case 1:
		return images[0], nil
	}
	return image.Tagged{}, fmt.Errorf("%s has %d images for linux/%s; "+
		"copy the one that you want to a layout or archive of its own", pin.Source, len(images), pin.Arch)
}

func (f *Fetcher) list(pin Pin) ([]image.Tagged, error) {
	if dir, ok := pin.Source.Layout(); ok {
		return image.ReadLayout(f.Spec.Path(dir))
	}
	if file, ok := pin.Source.Archive(); ok {
		return image.ReadArchive(f.Spec.Path(file))
	}
	if f.Offline {
		return nil, errors.New("it is not in the cache; build once without --offline")
	}
	reference := pin.Source.Reference()
	if pin.Digest != "" {
		reference = reference.Context().Digest(pin.Digest.String())
	}
	img, err := image.Pull(reference, pin.Arch, slices.Clip(f.Remote)...)
	return []image.Tagged{{Image: img, Tags: []string{string(pin.Source)}}}, err
}

// stored is an image in the cache.
type stored struct {
	Manifest ocispec.Descriptor
	Sums     map[digest.Digest]cache.Sum
}

func (s stored) Blobs() []cache.Sum { return slices.Collect(maps.Values(s.Sums)) }

// Fetch returns the pinned image from the cache, where it is put first if need be.
func (f *Fetcher) Fetch(pin Pin) (image.Image, error) {
	result, err := cache.Step(f.Cache, []any{"outside", pin.Digest, pin.ID}, func() (stored, error) { return f.store(pin) })
	if err != nil {
		return image.Image{}, err
	}
	return image.Load(result.Manifest, func(d ocispec.Descriptor) (io.ReadCloser, error) {
		return f.Cache.Content(result.Sums[d.Digest]).Open()
	})
}

func (f *Fetcher) store(pin Pin) (_ stored, err error) {
	img, err := f.find(pin)
	if err != nil {
		return stored{}, err
	}
	if err := pin.check(img.Image); err != nil {
		return stored{}, err
	}
	step := f.Progress.Start(fmt.Sprintf("fetch %s for linux/%s", pin.Source, pin.Arch), int64(len(img.Blobs())))
	defer func() { step.End(err) }()
	result := stored{Manifest: img.Manifest.Descriptor, Sums: map[digest.Digest]cache.Sum{}}
	for _, blob := range img.Blobs() {
		if blob.Size < 0 || blob.Size > maxBlob {
			return stored{}, fmt.Errorf("%s: blob %s claims %d bytes, and the limit is %d GiB",
				pin.Source, blob.Digest, blob.Size, maxBlob>>30)
		}
		sum, err := f.Cache.Put(fstree.Content{Size: blob.Size, Open: blob.Open}.CopyTo)
		if err != nil {
			return stored{}, fmt.Errorf("%s: blob %s: %w", pin.Source, blob.Digest, err)
		}
		if sum.SHA256 != blob.Digest.Encoded() {
			return stored{}, fmt.Errorf("%s is damaged: blob %s does not match its digest", pin.Source, blob.Digest)
		}
		result.Sums[blob.Digest] = sum
		step.Advance(1)
	}
	return result, nil
}
