package release

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/provenance"
)

// finish writes the index, the sums, their signature and the provenance, and makes the new files the release.
func (b *build) finish(targets []target) (*Summary, error) {
	release, err := b.describe(imagesOf(targets))
	if err != nil {
		return nil, err
	}
	if err := b.writeImports(); err != nil {
		return nil, err
	}
	release.Files = b.out.Files()
	envelope, err := provenance.New(release, b.lock).Seal()
	if err != nil {
		return nil, err
	}
	release.Provenance = envelope.Digest()
	encoded, err := release.Encode()
	if err != nil {
		return nil, err
	}
	always := target{name: "index"}
	if err := b.sink(always).add(fstree.File(releaseinfo.FileName, 0o644, fstree.Bytes(encoded))); err != nil {
		return nil, err
	}
	list := checksums.List{}
	for _, file := range b.out.Files() {
		if file.Link == "" {
			list[file.Path] = file.SHA256
		}
	}
	if err := b.sink(always).add(fstree.File(checksums.FileName, 0o644, fstree.Bytes(list.Encode()))); err != nil {
		return nil, err
	}
	if err := b.sign(b.sink(always), list.Encode()); err != nil {
		return nil, err
	}
	if err := b.writeProvenance(b.sink(always), envelope); err != nil {
		return nil, err
	}
	products, err := b.writeProductFiles()
	if err := cmp.Or(context.Cause(b.ctx), err); err != nil {
		return nil, err
	}
	summary := b.summarise(slices.Concat(targets, products, []target{always}))
	if summary.Removed, err = b.out.Commit(); err != nil {
		return nil, err
	}
	b.noteDropped(targets)
	return summary, nil
}

// describe returns the index with every platform and the chosen images, and no files yet.
func (b *build) describe(images imageSet) (*releaseinfo.Release, error) {
	release := b.header
	for _, p := range b.platforms {
		described, err := p.describe(images)
		if err != nil {
			return nil, err
		}
		release.Platforms = append(release.Platforms, described)
	}
	return &release, nil
}

// sign keeps a signature that still holds, since a new one would differ for no reason. The index
// does not list it, so that signing changes no other file; the cache remembers which ones are ours.
func (b *build) sign(out sink, signed []byte) error {
	path := filepath.Join(b.options.OutDir, checksums.SignatureName)
	signature, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	ours := func() any { return []any{"signature", signature} }
	if b.signKey == nil {
		if before, _ := os.ReadFile(filepath.Join(b.options.OutDir, checksums.FileName)); signature == nil || bytes.Equal(before, signed) {
			return nil
		}
		var written releaseinfo.File
		if b.cache.Recall(ours(), &written) {
			b.out.Own(written)
			b.Progress.Notef("The release has changed, so it loses %s; pass --sign-key to sign it again.", checksums.SignatureName)
		} else {
			b.Progress.Notef("%s was made for an earlier %s; sign again, or remove it.", path, checksums.FileName)
		}
		return nil
	}
	if checksums.Verify(&b.signKey.PublicKey, signed, signature) != nil {
		if signature, err = checksums.Sign(b.signKey, signed); err != nil {
			return err
		}
	}
	content := fstree.Bytes(signature)
	if content.SHA256, err = content.Digest(); err != nil {
		return err
	}
	if err := b.cache.Remember(ours(), releaseinfo.File{Path: checksums.SignatureName, SHA256: content.SHA256}); err != nil {
		return err
	}
	b.out.Claim(checksums.SignatureName)
	return out.add(fstree.File(checksums.SignatureName, 0o644, content))
}

func (b *build) summarise(targets []target) *Summary {
	summary := &Summary{Dir: b.options.OutDir, Version: b.header.Version, Tag: b.header.Tag}
	for _, t := range targets {
		made, largest := TargetSummary{Name: t.name}, int64(-1)
		for _, file := range filesOf(b.out.Files(), t) {
			made.Files = append(made.Files, file.Path)
			made.Size += file.Size
			made.Written = made.Written || b.out.Written(file.Path)
			if file.Size > largest {
				made.Largest, largest = file.Path, file.Size
			}
		}
		summary.Targets = append(summary.Targets, made)
	}
	return summary
}
