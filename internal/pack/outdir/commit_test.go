package outdir

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/cache"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stage opens dir and adds the files, each with this text, and an index of them.
func stage(t *testing.T, dir, text string, names ...string) *Folder {
	store, err := cache.Open(t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	f, err := Open(t.Context(), dir, store, progress.Silent{})
	must(t, err)
	for _, name := range names {
		must(t, f.Copy(releaseinfo.File{Path: name}, 0o644, fstree.Text(text)))
	}
	encoded, err := (&releaseinfo.Release{Format: releaseinfo.Format, Tag: text, Files: f.Files()}).Encode()
	must(t, err)
	must(t, f.Copy(releaseinfo.File{Path: releaseinfo.FileName}, 0o644, fstree.Bytes(encoded)))
	return f
}

func commit(t *testing.T, f *Folder) {
	_, err := f.Commit()
	must(t, errors.Join(err, f.Close()))
}

func expect(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		if data, _ := os.ReadFile(filepath.Join(dir, entry.Name())); entry.Name() != releaseinfo.FileName {
			got[entry.Name()] = string(data)
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the folder holds %v, want %v", got, want)
	}
}

func TestAFailedRenameUndoesTheOthers(t *testing.T) {
	dir := t.TempDir()
	commit(t, stage(t, dir, "old", "a", "stale", "z"))
	f := stage(t, dir, "new", "a", "added/b", "z")
	must(t, os.Remove(f.files["z"].staged))
	if _, err := f.Commit(); err == nil {
		t.Error("the commit succeeded")
	}
	must(t, f.Close())
	expect(t, dir, map[string]string{"a": "old", "stale": "old", "z": "old"})
	if release, err := releaseinfo.Read(dir); err != nil || release.Tag != "old" {
		t.Errorf("the index is %v, %v", release, err)
	}
}

func TestTheNextBuildFixesACommitThatWasKilled(t *testing.T) {
	dir := t.TempDir()
	commit(t, stage(t, dir, "old", "a", "stale"))
	killed := stage(t, dir, "new", "a", "added", "dropped")
	must(t, killed.writeJournal())
	for _, name := range []string{"added", "dropped"} {
		must(t, os.Rename(killed.files[name].staged, filepath.Join(dir, name)))
	}
	must(t, killed.lock.Unlock())

	commit(t, stage(t, dir, "newer", "a", "added"))
	expect(t, dir, map[string]string{"a": "newer", "added": "newer"})
}
