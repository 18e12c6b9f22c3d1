package outdir

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/cache"
)

func TestOnlyTheEndOfABigFileIsWrittenAgain(t *testing.T) {
	defer func(reused, end int64) { minReused, maxEnd = reused, end }(minReused, maxEnd)
	minReused, maxEnd = 1<<20, 1<<20
	start := strings.Repeat("a", 2<<20)
	before := start + "the old end"
	for name, each := range map[string]struct {
		after, path           string
		linked, fails, reused bool
	}{
		"a longer end":     {after: start + "a new and longer end", reused: true},
		"cut short":        {after: start, reused: true},
		"another name":     {after: start + "new", path: "renamed", reused: true},
		"a long end":       {after: start + strings.Repeat("b", 2<<20)},
		"an early change":  {after: start[:1<<19] + "b" + start},
		"somebody's link":  {after: start + "new", linked: true},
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
			dir, link, path := t.TempDir(), filepath.Join(t.TempDir(), "link"), cmp.Or(each.path, "file")
			old := filepath.Join(dir, "file")
			check(os.WriteFile(old, []byte(before), 0o600))
			if each.linked {
				check(os.Link(old, link))
				defer holds(link, before)
			}
			// An open file keeps its inode from being used again.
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
			wasInfo, _ := was.Stat()
			if info, _ := os.Stat(filepath.Join(dir, path)); os.SameFile(info, wasInfo) != each.reused {
				t.Errorf("reused: %t", !each.reused)
			}
		})
	}
}
