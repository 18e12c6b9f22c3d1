package outdir

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/cache"
)

func TestAFileThatSharesItsStartLeavesTheOldOneWhole(t *testing.T) {
	start := strings.Repeat("a", 2<<20)
	before := start + "the old end"
	for name, each := range map[string]struct {
		after, path string
		fails       bool
	}{
		"a longer end":     {after: start + "a new and longer end"},
		"cut short":        {after: start},
		"another name":     {after: start + "new", path: "renamed"},
		"a long end":       {after: start + strings.Repeat("b", 2<<20)},
		"an early change":  {after: start[:1<<19] + "b" + start},
		"a failed commit":  {after: start + "new", fails: true},
		"a failed renewal": {after: start + "new", path: "renamed", fails: true},
	} {
		t.Run(name, func(t *testing.T) {
			check := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			holds := func(path, want string) {
				t.Helper()
				if got, err := os.ReadFile(path); string(got) != want {
					t.Errorf("%s has %d other bytes, %v", path, len(got), err)
				}
			}
			dir, path := t.TempDir(), cmp.Or(each.path, "file")
			old := filepath.Join(dir, "file")
			check(os.WriteFile(old, []byte(before), 0o600))
			// As someone who is copying it away.
			was, err := os.Open(old)
			check(err)
			defer was.Close()
			store, err := cache.Open(t.TempDir())
			check(err)
			defer store.Close()
			f, err := Open(t.Context(), dir, store, progress.Silent{})
			check(err)
			defer f.Close()
			f.Claim("file")
			f.Discard("file")
			check(f.Generate(releaseinfo.File{Path: "source"}, 0o600, name, func(w io.Writer) error { _, err := io.WriteString(w, each.after); return err }))
			check(f.Extend(releaseinfo.File{Path: path}, 0o600, "source", nil, "file"))
			holds(old, before)
			if each.fails {
				check(os.Remove(f.files["source"].staged))
				if _, err := f.Commit(); err == nil {
					t.Fatal("the commit worked")
				}
				holds(old, before)
				return
			}
			_, err = f.Commit()
			check(err)
			holds(filepath.Join(dir, path), each.after)
			if read, err := io.ReadAll(was); string(read) != before {
				t.Errorf("the old file changed under its reader: %v", err)
			}
		})
	}
}

func TestABigPartIsNotReadAgainUnlessTheOldFileIsDamaged(t *testing.T) {
	dir, cacheDir, text := t.TempDir(), t.TempDir(), strings.Repeat("a", 2<<20)
	for i, step := range []struct {
		damaged string
		reads   int
	}{{reads: 1}, {}, {damaged: "copy"}, {damaged: "file", reads: 1}} {
		check := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(i, err)
			}
		}
		if step.damaged != "" {
			check(os.WriteFile(filepath.Join(dir, step.damaged), []byte("start"+text[1:]+"b and more"), 0o600))
		}
		reads, want := 0, fmt.Sprint("start", text, i)
		part := fstree.Content{Size: int64(len(text)), SHA256: "known", Open: func() (io.ReadCloser, error) {
			reads++
			return fstree.Text(text).Open()
		}}
		store, err := cache.Open(cacheDir)
		check(err)
		f, err := Open(t.Context(), dir, store, progress.Silent{})
		check(err)
		f.Claim("file")
		f.Claim("copy")
		check(f.Generate(releaseinfo.File{Path: "file"}, 0o600, i, func(w io.Writer) error {
			return errors.Join(fstree.Text("start").CopyTo(w), fstree.WriteContent(w, part), fstree.Text(fmt.Sprint(i)).CopyTo(w))
		}))
		check(f.Extend(releaseinfo.File{Path: "copy"}, 0o600, "file", []byte("!"), "copy"))
		_, err = f.Commit()
		check(errors.Join(err, f.Close(), store.Close()))
		file, _ := os.ReadFile(filepath.Join(dir, "file"))
		copied, _ := os.ReadFile(filepath.Join(dir, "copy"))
		if string(file) != want || string(copied) != want+"!" || f.files["file"].SHA256 != fmt.Sprintf("%x", sha256.Sum256(file)) || reads != step.reads {
			t.Errorf("step %d: a file or its sum is wrong, or the part was read %d times", i, reads)
		}
	}
}
