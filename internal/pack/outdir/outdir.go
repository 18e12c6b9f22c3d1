// Package outdir updates a release folder. New files are written aside, and nothing that was there
// changes before Commit.
package outdir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/cache"
)

const stagingName = ".hyperpack-staging"

// Folder is a release folder that one build holds.
type Folder struct {
	// Previous is the release that was there, or nil.
	Previous *releaseinfo.Release

	dir      string
	created  bool
	lock     *flock.Flock
	cache    *cache.Cache
	progress progress.Reporter
	owned    ownership

	mu    sync.Mutex
	files map[string]output
}

// output is a file of the new release.
type output struct {
	releaseinfo.File
	// staged is where it waits; empty if the folder has it already.
	staged string
}

// Open takes hold of dir, waiting for any other run that has it.
func Open(ctx context.Context, dir string, store *cache.Cache, reporter progress.Reporter) (*Folder, error) {
	f := &Folder{dir: dir, cache: store, progress: reporter, files: map[string]output{}}
	if err := f.hold(ctx); err != nil {
		return nil, fmt.Errorf("cannot use %s as the release folder: %w", dir, err)
	}
	err := f.readOwnership()
	if err == nil {
		err = errors.Join(os.RemoveAll(f.path(stagingName)), os.Mkdir(f.path(stagingName), 0o700))
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// hold locks the folder itself, so that no lock file is left in a release.
func (f *Folder) hold(ctx context.Context) error {
	for waiting := false; ; waiting = true {
		_, err := os.Stat(f.dir)
		f.created = errors.Is(err, fs.ErrNotExist)
		if _, err := makeDirs(f.dir); err != nil {
			return err
		}
		f.lock = flock.New(f.dir, flock.SetFlag(os.O_RDONLY))
		if held, err := f.lock.TryLock(); held || (err != nil && !errors.Is(err, fs.ErrNotExist)) {
			return err
		}
		if !waiting {
			f.progress.Notef("Waiting for another run that writes into %s.", f.dir)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// Close discards what was not committed, and lets go of the folder.
func (f *Folder) Close() error {
	err := os.RemoveAll(f.path(stagingName))
	if f.created {
		// This fails, rightly, once the folder holds a release.
		_ = os.Remove(f.dir)
	}
	return errors.Join(err, f.lock.Unlock())
}

func (f *Folder) path(name string) string { return filepath.Join(f.dir, filepath.FromSlash(name)) }

// Generate adds the file that write makes. recipe stands for everything that its bytes depend on: if
// the folder still has what that recipe gave before, write is not called.
func (f *Folder) Generate(file releaseinfo.File, mode fs.FileMode, recipe any, write func(io.Writer) error) error {
	return f.add(file, mode, []any{"output", recipe}, func(w io.Writer) (cache.Sum, error) { return f.cache.SumOf(w, write) })
}

// Copy adds a file with this content.
func (f *Folder) Copy(file releaseinfo.File, mode fs.FileMode, content fstree.Content) (err error) {
	if content.SHA256, err = content.Digest(); err != nil {
		return err
	}
	return f.add(file, mode, cache.SumKey(content.SHA256), func(w io.Writer) (cache.Sum, error) { return cache.CopyOf(w, content) })
}

func (f *Folder) add(file releaseinfo.File, mode fs.FileMode, key any, write func(io.Writer) (cache.Sum, error)) error {
	var sum cache.Sum
	out := output{File: file}
	info, err := os.Lstat(f.path(file.Path))
	if err != nil || info.Mode() != mode || !f.cache.Recall(key, &sum) || !sum.Matches(f.path(file.Path)) {
		if err := f.stage(&out, mode, file.Path, func(w io.Writer) (err error) { sum, err = write(w); return err }); err != nil {
			return err
		}
		if err := errors.Join(f.cache.Remember(key, sum), f.cache.Remember(cache.SumKey(sum.SHA256), sum)); err != nil {
			return err
		}
	}
	out.Size, out.SHA256 = sum.Size, sum.SHA256
	return f.record(out)
}

// Extend adds a file that no index lists: the added file at from, and then suffix. earlier is the path of the file
// that it succeeds, which may have another name.
func (f *Folder) Extend(file releaseinfo.File, mode fs.FileMode, from string, suffix []byte, earlier string) error {
	source, out := f.files[from], output{File: file}
	err := f.stage(&out, mode, earlier, func(w io.Writer) error {
		if err := f.copyAdded(w, source); err != nil {
			return err
		}
		_, err := w.Write(suffix)
		return err
	})
	if err != nil {
		return err
	}
	out.Size = source.Size + int64(len(suffix))
	return f.record(out)
}

// Discard removes a file that no index lists, unless the new release has it.
func (f *Folder) Discard(path string) { f.owned.discarded = append(f.owned.discarded, path) }

// Link adds a symbolic link to file.Link.
func (f *Folder) Link(file releaseinfo.File) error {
	out := output{File: file}
	if !f.holds(file) {
		dir, err := os.MkdirTemp(f.path(stagingName), "link")
		if err != nil {
			return err
		}
		out.staged = filepath.Join(dir, "link")
		if err := os.Symlink(file.Link, out.staged); err != nil {
			return err
		}
	}
	return f.record(out)
}

func (f *Folder) record(out output) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if other, taken := f.files[out.Path]; taken {
		return fmt.Errorf("the targets %s and %s both write %s", other.Target, out.Target, out.Path)
	}
	f.files[out.Path] = out
	return nil
}

// Files returns the files added so far, sorted by path.
func (f *Folder) Files() []releaseinfo.File {
	var files []releaseinfo.File
	for _, out := range f.files {
		files = append(files, out.File)
	}
	slices.SortFunc(files, func(a, b releaseinfo.File) int { return strings.Compare(a.Path, b.Path) })
	return files
}

// Written reports whether a file had to be written, because the folder did not have it yet.
func (f *Folder) Written(path string) bool { return f.files[path].staged != "" }

// Drop takes a target's files out of the new release again.
func (f *Folder) Drop(target string) {
	maps.DeleteFunc(f.files, func(_ string, out output) bool { return out.Target == target })
}

// makeDirs is MkdirAll with a mode that the umask does not change. It returns what it made, outermost first.
func makeDirs(dir string) ([]string, error) {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is not a folder; move it away", dir)
	} else if err == nil || filepath.Dir(dir) == dir {
		return nil, err
	}
	if target, err := os.Readlink(filepath.Clean(dir)); err == nil {
		return nil, fmt.Errorf("%s is a link to %s, which does not exist; make that folder, or remove the link", dir, target)
	}
	made, err := makeDirs(filepath.Dir(filepath.Clean(dir)))
	if err != nil {
		return made, err
	}
	if err := os.Mkdir(dir, 0o755); errors.Is(err, fs.ErrExist) {
		return made, nil
	} else if err != nil {
		return made, err
	}
	return append(made, dir), os.Chmod(dir, 0o755)
}
