package release

import (
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"hyperpack/image"
	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/gzsplice"
	"hyperpack/internal/pack/cache"
)

// compression is how a layer is stored, named by its media type.
type compression string

const (
	uncompressed compression = ocispec.MediaTypeImageLayer
	gzipped      compression = ocispec.MediaTypeImageLayerGzip
	zstandard    compression = ocispec.MediaTypeImageLayerZstd
)

// layerSource is a layer's files, which are gathered only if the cache lacks the layer.
type layerSource struct {
	// key stands for the files.
	key  any
	tree func() (*fstree.Tree, error)
}

// plainLayer is the identity of a layer's tar stream, which is not kept.
type plainLayer struct{ Sum cache.Sum }

func (plainLayer) Blobs() []cache.Sum { return nil }

// layer returns a layer in one compression. Each form is made once and then comes from the cache.
func (b *build) layer(source layerSource, form compression) (image.Layer, error) {
	key := func(form compression) any { return []any{"layer", b.toolID, source.key, b.header.Created, form} }
	write := func(w io.Writer, form compression) error {
		tree, err := source.tree()
		if err != nil {
			return err
		}
		return b.writeTar(w, tree, form)
	}
	var plain plainLayer
	var stored cache.Sum
	err := b.together(func() (err error) {
		plain, err = cache.Step(b.cache, key(uncompressed), func() (plainLayer, error) {
			sum, err := b.cache.SumOf(io.Discard, func(w io.Writer) error { return write(w, uncompressed) })
			return plainLayer{sum}, err
		})
		return err
	}, func() (err error) {
		if form != uncompressed {
			stored, err = cache.Step(b.cache, key(form), func() (cache.Sum, error) {
				return b.cache.Put(func(w io.Writer) error { return write(w, form) })
			})
		}
		return err
	})
	content := b.interruptible(b.cache.Content(stored))
	if form == uncompressed {
		content = fstree.Content{
			Size: plain.Sum.Size, SHA256: plain.Sum.SHA256,
			Open: fstree.Piped(func(w io.Writer) error { return write(w, form) }),
		}
	}
	descriptor := ocispec.Descriptor{
		MediaType: string(form), Digest: digest.NewDigestFromEncoded(digest.SHA256, content.SHA256), Size: content.Size,
	}
	return image.Layer{
		Blob:   image.Blob{Descriptor: descriptor, Open: content.Open},
		DiffID: digest.NewDigestFromEncoded(digest.SHA256, plain.Sum.SHA256),
	}, err
}

func (b *build) writeTar(w io.Writer, tree *fstree.Tree, form compression) error {
	switch form {
	case gzipped:
		return gzsplice.WriteTar(w, tree.Entries(), b.header.Created, b.deflated)
	case zstandard:
		z, err := newZstd(w)
		if err != nil {
			return err
		}
		if err := fstree.WriteTar(z, tree.Entries(), b.header.Created); err != nil {
			return err
		}
		return z.Close()
	}
	return fstree.WriteTar(w, tree.Entries(), b.header.Created)
}

// newZstd has one worker and a fixed window, which give the same bytes on any machine, in little memory.
func newZstd(w io.Writer) (*zstd.Encoder, error) {
	return zstd.NewWriter(w, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(4<<20), zstd.WithEncoderLevel(zstd.SpeedBetterCompression))
}

// deflated is a gzsplice.Blocks: it compresses a big file once, for every layer and tarball that holds it.
func (b *build) deflated(content fstree.Content) (fstree.Content, error) {
	identity, err := content.Identity()
	if err != nil {
		return fstree.Content{}, err
	}
	sum, err := cache.Step(b.cache, []string{"deflate", b.toolID, identity}, func() (cache.Sum, error) {
		return b.cache.Put(func(w io.Writer) error { return gzsplice.Deflate(w, content) })
	})
	return b.interruptible(b.cache.Content(sum)), err
}
