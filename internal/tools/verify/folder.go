package verify

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/releaseinfo"
)

// checkFolder holds every file against SHA256SUMS and release.json, and sets v.folder. It sets
// v.release only if that can be trusted: a damaged index would put the blame on good files.
func (v *verifier) checkFolder() error {
	v.folder = place{verifier: v, tree: &fstree.Tree{}}
	v.gather(checksums.FileName, releaseinfo.FileName)
	if len(v.folder.tree.Entries()) == 0 && v.ctx.Err() == nil {
		return fmt.Errorf("%s has neither %s nor %s; name the folder that `hyperpack build` wrote",
			v.Dir, releaseinfo.FileName, checksums.FileName)
	}
	list := v.readSums()
	if err := v.readIndex(list); err != nil {
		return err
	}
	described := map[string]releaseinfo.File{}
	if v.release != nil {
		v.report.Tag = v.release.Tag
		for _, file := range v.release.Files {
			described[file.Path] = file
		}
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(list)), maps.Keys(described))
	slices.Sort(names)
	names = slices.Compact(names)
	v.report.Files = len(names)
	var jobs []job
	for _, name := range names {
		jobs = append(jobs, job{name, func() { v.gather(name) }})
	}
	if _, listed := list[artefact.Provenance]; !listed && v.hasProvenance() {
		jobs = append(jobs, job{artefact.Provenance, func() { v.gather(artefact.Provenance) }})
	}
	v.run("check sums", jobs)
	for _, name := range names {
		v.checkListed(name, list, described)
	}
	if v.release != nil {
		v.noteUnlisted(names)
	}
	return nil
}

// gather hashes files and puts them in v.folder. It leaves the missing ones to whoever needs them.
func (v *verifier) gather(names ...string) {
	for _, name := range names {
		entry, err := v.load(name)
		if err == nil {
			v.mu.Lock()
			err = v.folder.tree.Add(entry)
			v.mu.Unlock()
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			v.fail(name, "", "%v", err)
		}
	}
}

func (v *verifier) load(name string) (fstree.Entry, error) {
	info, err := v.root.Lstat(name)
	switch {
	case err != nil:
		return fstree.Entry{}, err
	case info.Mode().Type() == fs.ModeSymlink:
		target, err := v.root.Readlink(name)
		return fstree.Symlink(name, target), err
	case !info.Mode().IsRegular():
		return fstree.Entry{}, errors.New("it is neither a file nor a link")
	}
	content := fstree.Content{Size: info.Size(), Open: func() (io.ReadCloser, error) { return v.root.Open(name) }}
	content.SHA256, err = v.hash(content)
	// Stores for CI artefacts drop modes, so they count only inside archives.
	return fstree.File(name, 0o755, content), err
}

// readSums returns nil if there is no usable list.
func (v *verifier) readSums() checksums.List {
	data, ok := v.folder.read(checksums.FileName)
	v.checkSignature(data)
	if !ok {
		return nil
	}
	list, err := checksums.Parse(data)
	if err != nil {
		v.folder.fail(checksums.FileName, "%v", err)
	}
	for name := range list {
		if !fs.ValidPath(name) {
			v.folder.fail(checksums.FileName, "it lists %q, which is not a path inside the release", name)
			delete(list, name)
		}
	}
	// `sha256sum *` run a second time lists these two, and can never be right about them.
	delete(list, checksums.FileName)
	delete(list, checksums.SignatureName)
	return list
}

func (v *verifier) checkSignature(signed []byte) {
	v.gather(checksums.SignatureName)
	_, present := v.folder.tree.Lookup(checksums.SignatureName)
	switch {
	case !present:
		if v.report.Signature = Absent; v.Key != nil {
			v.folder.fail(checksums.SignatureName, "it is missing; sign the release with `hyperpack build --sign-key`")
		}
	case v.Key == nil:
		v.report.Signature = Unchecked
	default:
		v.report.Signature = Invalid
		signature, _ := v.folder.read(checksums.SignatureName)
		if err := checksums.Verify(v.Key, signed, signature); err != nil {
			v.folder.fail(checksums.SignatureName, "%v", err)
		} else {
			v.report.Signature = Valid
		}
	}
}

func (v *verifier) readIndex(list checksums.List) error {
	entry, ok := v.folder.file(releaseinfo.FileName)
	if !ok {
		return nil
	}
	if sum, listed := list[releaseinfo.FileName]; listed && sum != entry.Content.SHA256 {
		v.note("%s is not the one that %s lists, so only checksums were checked", releaseinfo.FileName, checksums.FileName)
		return nil
	} else if !listed && list != nil {
		v.folder.fail(checksums.FileName, "it does not list %s", releaseinfo.FileName)
	}
	data, ok := v.folder.read(releaseinfo.FileName)
	if !ok {
		return nil
	}
	var err error
	if v.release, err = releaseinfo.Decode(bytes.NewReader(data)); errors.Is(err, releaseinfo.ErrTooNew) {
		return fmt.Errorf("%w; verify it with a newer hyperpack", err)
	} else if err != nil {
		v.folder.fail(releaseinfo.FileName, "%v", err)
	}
	return nil
}

func (v *verifier) checkListed(name string, list checksums.List, described map[string]releaseinfo.File) {
	want, inIndex := described[name]
	sum, inSums := list[name]
	if want.Link != "" {
		v.folder.link(name, want.Link)
		// sha256sum follows links, so a list made by hand may have this one.
		if target, ok := v.folder.tree.Lookup(path.Join(path.Dir(name), want.Link)); ok && inSums && sum != target.Content.SHA256 {
			v.folder.fail(checksums.FileName, "its sum for %s is wrong", name)
		}
		return
	}
	if inIndex && !inSums && list != nil {
		v.folder.fail(checksums.FileName, "it does not list %s", name)
	}
	entry, ok := v.folder.file(name)
	switch actual := entry.Content.SHA256; {
	case !ok:
	case inIndex && actual == want.SHA256:
		if inSums && sum != actual {
			v.folder.fail(checksums.FileName, "its sum for %s is wrong: the file is as %s describes it", name, releaseinfo.FileName)
		} else if want.Size != entry.Content.Size {
			v.folder.fail(releaseinfo.FileName, "its size for %s is wrong", name)
		}
	case inIndex && entry.Content.Size != want.Size:
		v.folder.fail(name, "it has %d bytes, and %s says %d", entry.Content.Size, releaseinfo.FileName, want.Size)
	case inSums && sum != actual:
		v.folder.fail(name, "its SHA-256 is not the one in %s", checksums.FileName)
	case inIndex:
		v.folder.fail(name, "its SHA-256 is not the one in %s", releaseinfo.FileName)
	case v.release != nil && name != releaseinfo.FileName:
		v.note("%s is in %s but not in %s, so only its sum was checked", name, checksums.FileName, releaseinfo.FileName)
	}
}

// noteUnlisted does not fail, since a build leaves other people's files alone.
func (v *verifier) noteUnlisted(listed []string) {
	unlistable := []string{releaseinfo.FileName, checksums.FileName, checksums.SignatureName}
	unlistable = append(unlistable, v.productFiles()...)
	if v.hasProvenance() {
		unlistable = append(unlistable, artefact.Provenance)
	}
	var unlisted []string
	_ = fs.WalkDir(v.root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		_, known := slices.BinarySearch(listed, name)
		if err != nil || !known && !entry.IsDir() && !slices.Contains(unlistable, name) {
			unlisted = append(unlisted, name)
		}
		return v.ctx.Err()
	})
	if len(unlisted) > 0 {
		v.note("not part of the release, and so not checked: %s", few(unlisted))
	}
}

// few lists the first names, and counts the rest.
func few(names []string) string {
	const shown = 4
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
