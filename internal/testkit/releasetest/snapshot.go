package releasetest

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"hyperpack/internal/lib/fstree"
)

// Snapshot describes everything below dir: each path's mode, and its digest or link target.
func Snapshot(t testing.TB, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		var detail string
		if path := filepath.Join(dir, name); entry.Type() == fs.ModeSymlink {
			detail, err = os.Readlink(path)
		} else if content, notFile := fstree.FromFile(path); notFile == nil {
			detail, err = content.Digest()
		}
		files[name] = info.Mode().String() + " " + detail
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}
