package release

import (
	"fmt"
	"io"
	"path"

	"hyperpack/image"
	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/releaseinfo"
)

// archiveRecipe stands for all that an archive of these images depends on.
func (p *platform) archiveRecipe(images []image.Tagged) string {
	recipe := fmt.Sprintln("archive", p.header.Created.Unix())
	for _, img := range images {
		recipe += fmt.Sprintln(img.Manifest.Digest, img.Tags)
	}
	return recipe
}

func (p *platform) writeArchive(out sink, path string, images ...image.Tagged) error {
	return out.generate(path, p.archiveRecipe(images), func(w io.Writer) error { return image.WriteArchive(w, images, p.header.Created) })
}

// archive returns an archive of images as a file for a tarball.
func (p *platform) archive(images ...image.Tagged) (fstree.Content, error) {
	content, err := fstree.Generated(p.archiveRecipe(images), func(w io.Writer) error {
		return image.WriteArchive(w, images, p.header.Created)
	})
	content.Compressed = true
	return content, err
}

func (p *platform) tagFile(dir, name string) fstree.Entry {
	return fstree.File(path.Join(dir, artefact.ImageTag(name)), 0o644, fstree.Text(p.header.Tag+"\n"))
}

func (p *platform) writeImage(out sink, name string) error {
	img, err := p.image(name, inArchives)
	if err != nil {
		return err
	}
	if err := p.writeArchive(out, path.Join(releaseinfo.BinDir(p.arch), artefact.ImageArchive(name)), img); err != nil {
		return err
	}
	return out.add(p.tagFile(releaseinfo.BinDir(p.arch), name))
}

func (p *platform) writeAllImages(out sink) error {
	images, err := p.everyImage(inArchives)
	if err != nil {
		return err
	}
	return p.writeArchive(out, artefact.AllImages(p.arch), images...)
}

func (b *build) writeLayout(out sink) error {
	form := inArchives
	if b.spec.Zstd {
		form = allZstd
	}
	var images []image.Tagged
	for _, p := range b.platforms {
		ofPlatform, err := p.everyImage(form)
		if err != nil {
			return err
		}
		for _, img := range ofPlatform {
			// The further names are for runtimes that load an archive. Here the index tells platforms apart.
			images = append(images, image.Tagged{Image: img.Image, Tags: img.Tags[:1]})
		}
	}
	files, err := image.Layout(images)
	if err != nil {
		return err
	}
	for _, file := range files {
		content := fstree.Content{Size: file.Blob.Size, SHA256: file.Blob.Digest.Encoded(), Open: file.Blob.Open}
		if err := out.add(fstree.File(path.Join(artefact.LayoutDir, file.Path), 0o644, content)); err != nil {
			return err
		}
	}
	return nil
}
