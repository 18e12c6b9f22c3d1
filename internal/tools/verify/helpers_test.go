package verify_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/lib/progress"
	"hyperpack/internal/tools/verify"
)

const (
	arch   = runtime.GOARCH
	binDir = "bin/linux/" + arch + "/"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func check(t testing.TB, dir string) *verify.Report {
	t.Helper()
	report, err := verify.Release(t.Context(), verify.Options{Dir: dir, ScratchDir: t.TempDir(), Progress: progress.Silent{}})
	must(t, err)
	return report
}

func wantWhole(t testing.TB, dir string) {
	t.Helper()
	if report := check(t, dir); len(report.Problems)+len(report.Notes) > 0 || report.Files == 0 {
		t.Errorf("a good release got the report %+v", report)
	}
}

// wantProblem requires that file, and no other, is wrong, for a reason that has every part.
func wantProblem(t testing.TB, report *verify.Report, file string, parts ...string) {
	t.Helper()
	if !slices.Equal(report.WrongFiles(), []string{file}) || !slices.ContainsFunc(report.Problems, func(p verify.Problem) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(p.String(), part) })
	}) {
		t.Errorf("want only %s to be wrong, with %q; got %+v", file, parts, report.Problems)
	}
}

// only returns the one file of a release that matches a pattern.
func only(t testing.TB, dir, pattern string) string {
	t.Helper()
	matches, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(matches) != 1 {
		t.Fatalf("%s matches %v, %v", pattern, matches, err)
	}
	return strings.TrimPrefix(matches[0], dir+"/")
}

type entry struct {
	tar.Header
	data []byte
}

func file(name, text string) entry {
	return entry{tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: 0o644}, []byte(text)}
}

// unpack and pack go by the extension of the archive's name.
func unpack(t testing.TB, name string, data []byte) []entry {
	t.Helper()
	var r io.Reader = bytes.NewReader(data)
	var err error
	switch filepath.Ext(name) {
	case ".gz":
		r, err = gzip.NewReader(r)
	case ".zst":
		r, err = zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
	}
	must(t, err)
	var entries []entry
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return entries
		}
		must(t, err)
		content, err := io.ReadAll(archive)
		must(t, err)
		entries = append(entries, entry{*header, content})
	}
}

func pack(t testing.TB, name string, entries []entry) []byte {
	t.Helper()
	var plain bytes.Buffer
	archive := tar.NewWriter(&plain)
	for _, e := range entries {
		e.Size = int64(len(e.data))
		must(t, archive.WriteHeader(&e.Header))
		_, err := archive.Write(e.data)
		must(t, err)
	}
	must(t, archive.Close())
	return compress(t, name, &plain)
}

func compress(t testing.TB, name string, plain io.Reader) []byte {
	t.Helper()
	var packed bytes.Buffer
	var w io.WriteCloser
	var err error
	switch filepath.Ext(name) {
	case ".gz":
		w, err = gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	case ".zst":
		w, err = zstd.NewWriter(&packed, zstd.WithEncoderLevel(zstd.SpeedFastest))
	default:
		data, err := io.ReadAll(plain)
		must(t, err)
		return data
	}
	must(t, err)
	_, err = io.Copy(w, plain)
	must(t, errors.Join(err, w.Close()))
	return packed.Bytes()
}

// edit is a change to a file's bytes.
type edit func(t testing.TB, name string, data []byte) []byte

func replace(old, replacement string) edit {
	return func(t testing.TB, name string, data []byte) []byte {
		if !bytes.Contains(data, []byte(old)) {
			t.Fatalf("%s does not hold %q", name, old)
		}
		return bytes.ReplaceAll(data, []byte(old), []byte(replacement))
	}
}

func flip(_ testing.TB, _ string, data []byte) []byte {
	data[len(data)/2] ^= 1
	return data
}

func entries(change func([]entry) []entry) edit {
	return func(t testing.TB, name string, data []byte) []byte {
		return pack(t, name, change(unpack(t, name, data)))
	}
}

// within edits the first file of an archive that matches a pattern, or with no edit removes it.
func within(pattern string, change edit) edit {
	return func(t testing.TB, name string, data []byte) []byte {
		all := unpack(t, name, data)
		at := slices.IndexFunc(all, func(e entry) bool {
			matches, _ := filepath.Match(pattern, e.Name)
			return matches && e.Typeflag != tar.TypeDir
		})
		if at < 0 {
			t.Fatalf("%s does not hold %s", name, pattern)
		} else if change == nil {
			return pack(t, name, slices.Delete(all, at, at+1))
		}
		all[at].data = change(t, all[at].Name, all[at].data)
		return pack(t, name, all)
	}
}
