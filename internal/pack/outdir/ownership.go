package outdir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/model/releaseinfo"
)

// journalName lists, while a commit is under way, the files of both releases. If the commit is
// killed, the next build learns from it which files are its own.
const journalName = ".hyperpack-journal"

// ownership is what hyperpack wrote into the folder.
type ownership struct {
	// written holds the files that may be removed, as long as they are unchanged.
	written []releaseinfo.File
	// discarded holds the paths that are removed whatever they hold.
	discarded []string
	// replaceable holds the paths that may be written over.
	replaceable map[string]bool
}

func (f *Folder) readOwnership() error {
	f.owned.replaceable = map[string]bool{}
	if data, err := os.ReadFile(f.path(journalName)); err == nil {
		if err := json.Unmarshal(data, &f.owned.written); err != nil {
			return fmt.Errorf("%s: %w; remove that file", f.path(journalName), err)
		}
	}
	previous, indexErr := releaseinfo.Read(f.dir)
	if indexErr == nil {
		f.Previous = previous
		f.owned.written = append(f.owned.written, previous.Files...)
		f.Claim(releaseinfo.FileName)
		f.Claim(checksums.FileName)
	} else if errors.Is(indexErr, releaseinfo.ErrTooNew) {
		return indexErr
	} else if data, err := os.ReadFile(f.path(checksums.FileName)); err == nil {
		// With the index lost or damaged, the sums still tell that this is a release.
		if list, _ := checksums.Parse(data); list[releaseinfo.FileName] != "" {
			f.Claim(checksums.FileName)
			for path := range list {
				f.Claim(path)
			}
		}
	}
	for _, file := range f.owned.written {
		if !filepath.IsLocal(file.Path) {
			return fmt.Errorf("%s lists %q, which is outside the folder; remove that file", f.path(journalName), file.Path)
		}
		f.Claim(file.Path)
	}
	return errors.Join(f.checkReplaceable(releaseinfo.File{Path: releaseinfo.FileName}),
		f.checkReplaceable(releaseinfo.File{Path: checksums.FileName}))
}

// Claim lets the new release write over path.
func (f *Folder) Claim(path string) { f.owned.replaceable[path] = true }

// Own notes that hyperpack wrote a file which the index does not list.
func (f *Folder) Own(file releaseinfo.File) { f.owned.written = append(f.owned.written, file) }

// checkReplaceable refuses to write over a file that is somebody else's, unless nothing would change.
func (f *Folder) checkReplaceable(file releaseinfo.File) error {
	info, err := os.Lstat(f.path(file.Path))
	if errors.Is(err, fs.ErrNotExist) || (err == nil && !info.IsDir() && (f.owned.replaceable[file.Path] || f.holds(file))) {
		return nil
	} else if err != nil {
		return err
	}
	return fmt.Errorf("%s is in the way, and hyperpack did not write it; move it, or build into another folder with -o", f.path(file.Path))
}

// holds reports whether the folder has exactly this file or link.
func (f *Folder) holds(file releaseinfo.File) bool {
	target, err := os.Readlink(f.path(file.Path))
	if err == nil || file.Link != "" {
		return target == file.Link
	}
	same, _ := f.cache.HasDigest(f.path(file.Path), file.SHA256)
	return same
}
