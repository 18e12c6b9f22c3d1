package verify

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/signedfile"
)

// productFiles returns the names of the product's files, which no list has.
func (v *verifier) productFiles() (names []string) {
	for _, on := range v.release.Platforms {
		if v.release.Product != nil {
			names = append(names, artefact.ProductFile(v.release.Product, on.Arch))
		}
	}
	return names
}

// checkProductFile checks that the product's file is the self-installing file, and its signature.
func (v *verifier) checkProductFile(on platform) {
	installer, found := v.folder.lookup(artefact.Installer(on.Arch))
	if v.release.Product == nil || !found {
		return
	}
	name := artefact.ProductFile(v.release.Product, on.Arch)
	if err := v.checkSignedCopy(name, installer); errors.Is(err, fs.ErrNotExist) {
		v.note("%s is not in the folder, and so was not checked", name)
	} else if err != nil {
		v.folder.fail(name, "%v", err)
	}
}

func (v *verifier) checkSignedCopy(name string, original fstree.Entry) error {
	info, err := v.root.Lstat(name)
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return errors.New("it is not a file")
	}
	file, err := v.root.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	signature, size, err := signedfile.Read(file, info.Size())
	if err != nil {
		return err
	}
	sum, err := v.hash(section(file, 0, size))
	digest, _ := hex.DecodeString(sum)
	switch {
	case err != nil:
		return err
	case sum != original.Content.SHA256:
		return fmt.Errorf("apart from a signature it should be the same as %s, and is not", original.Path)
	case signature != nil && !signature.Signs(digest):
		return errors.New("its signature is not of this file")
	case v.Key == nil:
	case signature == nil:
		return errors.New("it has no signature inside; sign it with `hyperpack sign`")
	case !signature.Key.Equal(v.Key):
		return fmt.Errorf("it is signed by the key %s, not by %s", checksums.KeyName(signature.Key), checksums.KeyName(v.Key))
	}
	return nil
}

// checkExtraImages puts each extra image's archive together as a node's loader does.
func (p place) checkExtraImages(on platform) {
	var earlier []io.ReaderAt
	var size int64
	for i, img := range on.wanted(on.ExtraImages, true) {
		name := installtree.ExtraImageName(i)
		entry, found := p.file(name)
		if !found {
			return
		}
		archive, err := entry.Content.Open()
		if err != nil {
			p.fail(name, "%v", err)
			return
		}
		defer archive.Close()
		parts, err := installtree.SharedEntries(on.ExtraImages[i].SharedLayers, earlier)
		if size += entry.Content.Size; len(parts) == 0 && err == nil {
			p.checkImageArchive(name, on, []wanted{img})
		} else if err == nil {
			err = p.unpack(size, func(u *unpacker) error { return u.readTar(io.MultiReader(append(parts, archive)...)) },
				func(tree *fstree.Tree) { p.inside(name, tree).checkArchive([]wanted{img}) })
		}
		if err != nil {
			p.fail(name, "it cannot be unpacked: %v", err)
		}
		earlier = append(earlier, archive.(io.ReaderAt))
	}
}
