package audit

import (
	"archive/tar"
	"bufio"
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"hyperpack/image"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/tools/audit/gobinary"
	"hyperpack/internal/tools/ocilayout"
)

const (
	// maxWindow is the most that a node allows a zstd stream, and maxProgram is far above any program.
	maxWindow  = 128 << 20
	maxProgram = 4 << 30
	imageBin   = "usr/local/bin/"
)

// imageContents is what was found of an image.
type imageContents struct {
	// digests are those of its manifests, and of the indexes that list them.
	digests  []string
	programs []imageProgram
}

// imageProgram is a Go program in a layer. It counts even if a later layer removes it.
type imageProgram struct {
	path string
	*executable
}

func (f *folder) described() []releaseinfo.Image { return slices.Concat(f.on.Images, f.on.ExtraImages) }

func (f *folder) lacksImages() bool {
	return slices.ContainsFunc(f.described(), func(img releaseinfo.Image) bool { return f.images[img.ID] == nil })
}

func (f *folder) readImages() error {
	if f.has(path.Join(ocilayout.Dir, "index.json")) {
		open := func(name string) (io.ReadCloser, error) { return os.Open(f.path(path.Join(ocilayout.Dir, name))) }
		err := ocilayout.Visit(open, func(named ocilayout.Named) error {
			for _, img := range named.Images {
				if err := f.readImage(img, named.Top.Digest.String()); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("%s: %w", f.path(ocilayout.Dir), err)
		}
	}
	archives := []string{artefact.AllImages(f.on.Arch)}
	for _, img := range f.on.Images {
		archives = append(archives, path.Join(releaseinfo.BinDir(f.on.Arch), artefact.ImageArchive(img.Name)))
	}
	for _, name := range archives {
		if f.lacksImages() && f.has(name) {
			if err := f.readArchive(f.path(name)); err != nil {
				return fmt.Errorf("%s: %w", f.path(name), err)
			}
		}
	}
	return nil
}

func (f *folder) readArchive(file string) error {
	images, err := image.ReadArchive(file)
	for _, img := range images {
		if err := f.readImage(img.Image); err != nil {
			return err
		}
	}
	return err
}

// readImage passes over an image of another platform.
func (f *folder) readImage(img image.Image, indexes ...string) (err error) {
	id := img.Config.Digest.String()
	at := slices.IndexFunc(f.described(), func(described releaseinfo.Image) bool { return described.ID == id })
	if at < 0 {
		return nil
	}
	if f.images[id] == nil {
		contents := &imageContents{}
		for i, layer := range img.Layers {
			found, seen := f.layers[layer.Digest.String()]
			if !seen {
				own := at < len(f.on.Images)
				if found, err = f.readLayer(layer, own && i == len(img.Layers)-1); err != nil {
					return fmt.Errorf("the layer %s of %s: %w", layer.Digest, f.described()[at].Name, err)
				}
				f.layers[layer.Digest.String()] = found
			}
			contents.programs = append(contents.programs, found...)
		}
		f.images[id] = contents
	}
	f.images[id].digests = slices.Concat(f.images[id].digests, indexes, []string{img.Manifest.Digest.String()})
	return nil
}

// readLayer finds a layer's Go programs. ours says that it is the top layer of one of the release's own images.
func (f *folder) readLayer(layer image.Blob, ours bool) (programs []imageProgram, _ error) {
	blob, err := layer.Open()
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	plain, err := decompress(f.interruptible(blob))
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	for files := tar.NewReader(plain); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			// This reaches the compressed stream's checksum.
			_, err := io.Copy(io.Discard, plain)
			return programs, err
		} else if err != nil {
			return nil, err
		}
		name := path.Clean("/" + header.Name)[1:]
		if known := f.programs[compile.Hyperkube]; ours && name == imageBin+compile.Hyperkube && known != nil {
			// Only links and licences follow, and to unpack it again would take most of an audit's time.
			return append(programs, imageProgram{name, known}), nil
		}
		var magic [len(elf.ELFMAG)]byte
		if n, _ := io.ReadFull(files, magic[:]); string(magic[:n]) != elf.ELFMAG {
			continue
		} else if header.Size > maxProgram {
			return nil, fmt.Errorf("%q is larger than the limit of %d GiB", name, maxProgram>>30)
		}
		file, err := f.readStream(io.MultiReader(bytes.NewReader(magic[:]), files))
		if errors.Is(err, gobinary.ErrNotGo) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("%q: %w", name, err)
		}
		if programs = append(programs, imageProgram{name, file}); ours && f.programs[path.Base(name)] == nil {
			f.programs[path.Base(name)] = file
		}
	}
}

func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, 256<<10)
	switch magic, _ := buffered.Peek(4); {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(buffered)
	case string(magic) == "\x28\xb5\x2f\xfd":
		plain, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return nil, err
		}
		return plain.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}
