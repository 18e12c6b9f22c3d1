package release

import (
	"cmp"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"

	"hyperpack/image"
	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/installtree"
)

const (
	// framedSize is the size from which a file has a zstd frame of its own.
	framedSize = 1 << 20
	// bigImage is the size of an extra image from which a release with no product is written in frames too.
	bigImage = 256 << 20
)

// writePayload writes the bundle. A product's is packed often and changes little, so each of its big files is
// compressed once, as a frame that the cache keeps.
func (p *platform) writePayload(w io.Writer, tree *fstree.Tree) error {
	entries := slices.Clone(tree.Entries())
	if !p.shipsProduct() && !slices.ContainsFunc(entries, func(e fstree.Entry) bool { return e.Path != installtree.Binary && e.Content.Size >= bigImage }) {
		return p.writeTar(w, tree, zstandard)
	}
	slices.SortStableFunc(entries, func(a, b fstree.Entry) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(max(b.Content.Size, framedSize), max(a.Content.Size, framedSize)))
	})
	z, err := newZstd(w)
	if err != nil {
		return err
	}
	if err := fstree.WriteTar(framer{z, w, p.build}, entries, p.header.Created); err != nil {
		return err
	}
	return z.Close()
}

// rank puts the binary early, where the installer's stub finds it soon. The other files follow from the largest
// down, so that the next release's bundle starts with as many of the same bytes as can be.
func rank(entry fstree.Entry) int {
	switch {
	case entry.Kind == fstree.Directory:
		return 0
	case entry.Path == installtree.Binary:
		return 1
	}
	return 2
}

// framer is an fstree.ContentWriter that writes a zstd stream of several frames.
type framer struct {
	z     *zstd.Encoder
	w     io.Writer
	build *build
}

func (f framer) Write(p []byte) (int, error) { return f.z.Write(p) }

func (f framer) WriteContent(content fstree.Content) error {
	if content.Size < framedSize {
		return content.CopyTo(f)
	}
	if err := f.z.Close(); err != nil {
		return err
	}
	defer f.z.Reset(f.w)
	frame, err := f.build.frame(content)
	if err != nil {
		return err
	}
	return fstree.WriteContent(f.w, frame)
}

// frame returns a file as one zstd frame.
func (b *build) frame(content fstree.Content) (fstree.Content, error) {
	identity, err := content.Identity()
	if err != nil {
		return fstree.Content{}, err
	}
	return b.stored([]string{"frame", identity}, func(w io.Writer) error {
		z, err := newZstd(w)
		if err != nil {
			return err
		}
		if err := content.CopyTo(z); err != nil {
			return err
		}
		return z.Close()
	})
}

// sharedLayers returns the digests of an image's layers that one of the earlier images has too.
func sharedLayers(img image.Tagged, earlier []image.Tagged) (digests []string) {
	for _, layer := range img.Layers {
		same := func(other image.Blob) bool { return other.Digest == layer.Digest }
		if slices.ContainsFunc(earlier, func(other image.Tagged) bool { return slices.ContainsFunc(other.Layers, same) }) &&
			!slices.Contains(digests, layer.Digest.String()) {
			digests = append(digests, layer.Digest.String())
		}
	}
	return digests
}
