package patch

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"
	"golang.org/x/text/encoding/unicode"
)

const (
	source = "one\ntwo\n\n\tthree\nfour\nfive\n"
	fixed  = "one\ntwo\n\n\t3\nfour\nfive\n"
	hunk   = "@@ -2,4 +2,4 @@ func f() {\n two\n \n-\tthree\n+\t3\n four\n"
	names  = "--- a/pkg/a.go\n+++ b/pkg/a.go\n"
	clean  = "diff --git a/pkg/a.go b/pkg/a.go\nindex 1111111..2222222 100644\n" + names + hunk
	header = "From 0123456789012345678901234567890123456789 Mon Sep 17 00:00:00 2001\nFrom: A <a@acme.test>\n" +
		"Subject: [PATCH] Fix\n\n- a list\n+ and a plus\n---\n pkg/a.go | 2 +-\n\n"
	mail = header + clean + "-- \n2.47.0\n\n"
)

type files = map[string]string

// apply returns the files after a patch.
func apply(text string, before files) (files, error) {
	p, err := Parse("fix.patch", []byte(text))
	if err != nil {
		return nil, err
	}
	tree := Tree{Base: func(path string) ([]byte, error) {
		if data, ok := before[path]; ok {
			return []byte(data), nil
		}
		return nil, fs.ErrNotExist
	}}
	for _, edit := range p.Edits {
		if err := tree.Apply(edit); err != nil {
			return nil, err
		}
	}
	after := maps.Clone(before)
	for path, data := range tree.Changed {
		if after[path] = string(data); data == nil {
			delete(after, path)
		}
	}
	return after, nil
}

func TestPatchesAsPeopleSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	sameText := files{
		"clean": clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "mixed line ends": strings.Replace(clean, "\n", "\r\n", 6),
		"BOM": "\ufeff" + clean, "UTF-16": utf16, "no last line end": strings.TrimSuffix(clean, "\n"),
	}
	hashes := map[string]bool{}
	for _, text := range sameText {
		if p, err := Parse("", []byte(text)); err == nil {
			hashes[p.SHA256] = true
		}
	}
	if len(hashes) != 1 {
		t.Errorf("one text has the hashes %v", hashes)
	}
	maps.Copy(sameText, files{
		"a mail": mail, "a mail, trimmed": strings.ReplaceAll(mail, " \n", "\n"), "in a fence": "```diff\n" + clean + "```\n",
		"blank lines around": "\n\n" + clean + "\n\n", "plain": names + hunk, "plain, with no prefix": "--- pkg/a.go.orig\n+++ pkg/a.go\n" + hunk,
		"diff -ruN": "diff -ruN old/pkg/a.go new/pkg/a.go\n--- old/pkg/a.go\t2026-01-02 03:04:05 +0000\n+++ new/pkg/a.go\t2026-01-03 03:04:05 +0000\n" + hunk,
		"offset":    strings.Replace(clean, "-2,4 +2,4", "-900,4 +900,4", 1),
	})
	for name, text := range sameText {
		if got, err := apply(text, files{"pkg/a.go": source}); err != nil || !maps.Equal(got, files{"pkg/a.go": fixed}) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestKindsOfEdit(t *testing.T) {
	const git = "diff --git a/pkg/a.go b/pkg/b.go\n"
	for name, test := range map[string]struct {
		text  string
		after files
	}{
		"new":       {"--- /dev/null\n+++ b/pkg/b.go\n@@ -0,0 +1 @@\n+b\n\\ No newline at end of file\n", files{"pkg/a.go": source, "pkg/b.go": "b"}},
		"new empty": {"diff --git a/pkg/b.go b/pkg/b.go\nnew file mode 100644\n", files{"pkg/a.go": source, "pkg/b.go": ""}},
		"deleted":   {"--- a/pkg/a.go\n+++ /dev/null\n@@ -1,6 +0,0 @@\n-one\n-two\n-\n-\tthree\n-four\n-five\n", files{}},
		"renamed":   {git + "rename from pkg/a.go\nrename to pkg/b.go\n--- a/pkg/a.go\n+++ b/pkg/b.go\n" + hunk, files{"pkg/b.go": fixed}},
		"copied from what the same commit edits": {
			clean + git + "copy from pkg/a.go\ncopy to pkg/b.go\n", files{"pkg/a.go": fixed, "pkg/b.go": source},
		},
		"copied in a later mail": {
			mail + header + git + "copy from pkg/a.go\ncopy to pkg/b.go\n", files{"pkg/a.go": fixed, "pkg/b.go": fixed},
		},
	} {
		if got, err := apply(test.text, files{"pkg/a.go": source}); err != nil || !maps.Equal(got, test.after) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
		// The source of a copy is no longer what it was made from.
		if _, err := apply(test.text, test.after); err == nil || (!errors.Is(err, ErrApplied) && !strings.HasPrefix(name, "copied")) {
			t.Errorf("%s, a second time: %v", name, err)
		}
	}
}

func TestSimilarCodeDoesNotReceiveAnAppliedFix(t *testing.T) {
	if got, err := apply(clean, files{"pkg/a.go": fixed + source}); !errors.Is(err, ErrApplied) {
		t.Errorf("got %q, %v", got, err)
	}
	if got, err := apply(clean, files{"pkg/a.go": "\n" + source + source}); err != nil || got["pkg/a.go"] != "\n"+fixed+source {
		t.Errorf("got %q, %v", got, err)
	}
}

var bad = files{
	"":                                     "no unified diff",
	"<html><body>Sign in</body></html>":    "no unified diff",
	strings.ReplaceAll(clean, "\n", "\r"):  "LF or CRLF",
	strings.TrimSuffix(clean, " four\n"):   "cut short",
	clean + "+more\n":                      "line 11: the hunk goes on past the lengths in its header on line 5",
	strings.ReplaceAll(clean, "\t", "  "):  "tabs and spaces differ",
	strings.Replace(clean, "four", "4", 1): `pkg/a.go: hunk 1 (line 5 of the patch) does not apply: the file has no line "4"`,
	clean + hunk:                           "hunk 2 (line 11 of the patch) does not apply",
	names + "@@ -2,0 +3 @@\n+x\n":          "without -U0",

	strings.ReplaceAll(clean, "a.go", "b.go"):                                    "there is no file pkg/b.go",
	strings.ReplaceAll(clean, "pkg/", "../"):                                     "not a path inside",
	strings.ReplaceAll(clean, "pkg/", "vendor/../../"):                           "not a path inside",
	"--- /dev/null\n+++ /pkg/b.go\n@@ -0,0 +1 @@\n+b\n":                          "not a path inside",
	"diff --git a/pkg/a.go b/x\nrename from pkg/a.go\nrename to ../x\n":          "not a path inside",
	strings.NewReplacer("a/pkg", "pkg", "b/pkg", "pkg").Replace(clean):           "--no-prefix",
	"Content-Transfer-Encoding: quoted-printable\n\n" + clean:                    "encoded for transport",
	"diff --cc pkg/a.go\n":                                                       "combined diff",
	"--- /dev/null\n+++ b/pkg/a.go\n@@ -0,0 +1 @@\n+b\n":                         "exists, with other content",
	"--- a/pkg/a.go\n+++ /dev/null\n@@ -1 +0,0 @@\n-one\n":                       "holds more than the patch deletes",
	"diff --git a/pkg/l b/pkg/l\nnew file mode 120000\n":                         "links",
	"diff --git a/pkg/a.go b/pkg/a.go\nGIT binary patch\nliteral 1\nIc${Nk0\n\n": "binary data",
}

func TestBadPatchesAreRefused(t *testing.T) {
	for text, want := range bad {
		if got, err := apply(text, files{"pkg/a.go": source}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %q and the error %v, want one that says %q", text, got, err, want)
		}
	}
}

// Another program's diff of two texts turns the first into the second, also below lines that it never saw.
func TestAnyDiffApplies(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var before, after strings.Builder
		for i := range 8 + random.IntN(60) {
			line := []string{"line %d\n", "-- %d\n", "++ %d\n", "@@ -%d\n"}[random.IntN(4)]
			side := random.IntN(12)
			if side != 0 || i < 4 {
				fmt.Fprintf(&before, line, i)
			}
			if side != 1 || i < 4 {
				fmt.Fprintf(&after, line, i)
			}
		}
		after.WriteString([]string{"end", "end\n"}[random.IntN(2)])
		text, above := string(diff.Diff("a/pkg/a.go", []byte(before.String()), "b/pkg/a.go", []byte(after.String()))), strings.Repeat("\n", random.IntN(9))
		got, err := apply(text, files{"pkg/a.go": above + before.String()})
		if err != nil || got["pkg/a.go"] != above+after.String() {
			t.Fatalf("got %q, %v from:\n%s", got, err, text)
		}
		if _, err := apply(text, got); !errors.Is(err, ErrApplied) {
			t.Fatalf("a second time gave %v:\n%s", err, text)
		}
	}
}

func FuzzApply(f *testing.F) {
	for _, text := range append(slices.Sorted(maps.Keys(bad)), clean, mail) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		after, _ := apply(text, files{"pkg/a.go": source})
		for path := range after {
			if !filepath.IsLocal(path) {
				t.Errorf("it writes %q", path)
			}
		}
	})
}

func TestAFolderIsItsPatchesByName(t *testing.T) {
	folder := func(names ...string) string {
		dir := t.TempDir()
		for _, name := range names {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(clean), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		return dir
	}
	var series Series
	dir := folder("2.PATCH", "1.patch", "README.md", "._1.patch", "0000-cover-letter.patch", "1.patch.orig")
	if err := series.Add(dir); err != nil || len(series.Patches) != 2 || series.Patches[0].Name != "1.patch" || series.Patches[1].Name != "2.PATCH" {
		t.Errorf("got %v, %v", series.Patches, err)
	}
	huge := filepath.Join(folder("huge.patch"), "huge.patch")
	if err := os.Truncate(huge, maxBytes); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		dir + "/1.patch": "two patches are named 1.patch", folder("README.md"): "no *.patch", folder("3.diff"): "rename it",
		dir + "/none": "no such file", os.DevNull: "not a file", huge: "64 MiB",
	} {
		if again := series; !strings.Contains(fmt.Sprint(again.Add(path)), want) {
			t.Errorf("%s was not refused with %q", path, want)
		}
	}
}
