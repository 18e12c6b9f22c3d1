package bundle

import (
	"archive/tar"
	"bytes"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/testkit/treetest"
)

func entries(t testing.TB) []fstree.Entry {
	return treetest.Tree(t, treetest.Release("v1.37.2")).Entries()
}

func verify(t testing.TB, data []byte) (*Bundle, error) {
	return Verify(t.Context(), bytes.NewReader(data))
}

// headers returns a tar of these entries' headers alone.
func headers(t testing.TB, list ...tar.Header) []byte {
	var plain bytes.Buffer
	for _, header := range list {
		if err := tar.NewWriter(&plain).WriteHeader(&header); err != nil {
			t.Fatal(err)
		}
	}
	return plain.Bytes()
}

func TestExtractGivesEveryFile(t *testing.T) {
	b, err := verify(t, treetest.Bundle(t, treetest.Release("v1.37.2")))
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	err = b.Extract(t.Context(), func(path string, r io.Reader) error {
		data, err := io.ReadAll(r)
		got[path] = string(data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries(t) {
		if entry.Kind == fstree.Regular {
			if want, _ := entry.Content.ReadAll(); got[entry.Path] != string(want) {
				t.Errorf("%s differs", entry.Path)
			}
		}
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	whole := treetest.Bundle(t, treetest.Release("v1.37.2"))
	for size := len(whole) - 1; size >= 0; size -= 1 + (len(whole)-size)/8 {
		if _, err := verify(t, whole[:size]); err == nil {
			t.Errorf("%d of %d bytes passed", size, len(whole))
		}
	}
}

func TestHostileEntriesAreRefusedByTheirHeaders(t *testing.T) {
	link := func(name, target string) tar.Header {
		return tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}
	}
	for name, each := range map[string]struct {
		headers []tar.Header
		want    string
	}{
		"dot dot":         {[]tar.Header{{Name: "usr/../etc/passwd"}}, "inside usr/"},
		"absolute":        {[]tar.Header{{Name: "/usr/bin/x"}}, "inside usr/"},
		"outside usr":     {[]tar.Header{{Name: "etc/shadow"}}, "inside usr/"},
		"long name":       {[]tar.Header{{Name: "usr/" + strings.Repeat("a/", 5000) + "b"}}, "at most 255 bytes"},
		"absolute link":   {[]tar.Header{link("usr/bin/x", "/etc/shadow")}, "leads outside"},
		"climbing link":   {[]tar.Header{link("usr/bin/x", "../../etc")}, "leads outside"},
		"link via a link": {[]tar.Header{link("usr/a/up", ".."), link("usr/a/x", "up/../etc")}, "leads outside"},
		"below a link":    {[]tar.Header{link("usr/a", "lib"), {Name: "usr/a/x"}}, "not a folder"},
		"hard link":       {[]tar.Header{{Typeflag: tar.TypeLink, Name: "usr/x", Linkname: "etc/shadow"}}, "is not a file"},
		"device":          {[]tar.Header{{Typeflag: tar.TypeBlock, Name: "usr/x"}}, "is not a file"},
		"twice":           {[]tar.Header{{Name: "usr/x"}, {Name: "usr/x"}}, "twice"},
		"huge binary":     {[]tar.Header{{Name: installtree.Binary, Size: 1 << 50}}, "limit is 2048 MiB"},
		"huge index":      {[]tar.Header{{Name: releasePath, Size: 1 << 30}}, "limit is 16 MiB"},
		"endless":         {slices.Repeat([]tar.Header{{Typeflag: tar.TypeDir, Name: "usr/"}}, maxEntries+1), "limit of 4096"},
	} {
		if _, err := verify(t, treetest.Compress(headers(t, each.headers...))); err == nil || !strings.Contains(err.Error(), each.want) {
			t.Errorf("%s: want %q, got %v", name, each.want, err)
		}
	}
}

func TestAnAlteredBundleIsRefused(t *testing.T) {
	const unit = installtree.UnitDir + "/kubelet.service"
	// A folder stands for an entry that is taken out.
	for want, altered := range map[string]fstree.Entry{
		unit + " is missing, or differs": fstree.File(unit, 0o644, fstree.Text("x")),
		"usr/bin/kubectl is missing":     fstree.Dir("usr/bin/kubectl", 0o755),
		"usr/bin/extra is not in":        fstree.Symlink("usr/bin/extra", "hyperkube"),
		"is not the binary":              fstree.File(installtree.Binary, 0o755, fstree.Text("x")),
		"this is not a bundle":           fstree.Dir(contentsPath, 0o755),
		"has format 2":                   fstree.File(contentsPath, 0o644, fstree.Text(`{"format":2}`)),
	} {
		tree := treetest.Tree(t, treetest.Release("v1.37.2"))
		if err := tree.Add(altered); err != nil {
			t.Fatal(err)
		}
		if _, err := verify(t, treetest.Compress(treetest.Tar(t, tree.Entries()))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func FuzzVerify(f *testing.F) {
	f.Add(treetest.Tar(f, entries(f)))
	f.Add(headers(f, tar.Header{Name: "usr/../x"}, tar.Header{Name: "usr/y", Size: 1 << 40}))
	f.Fuzz(func(t *testing.T, plain []byte) {
		_, _ = walk(t.Context(), bytes.NewReader(treetest.Compress(plain)), func(path string, r io.Reader) error {
			if !filepath.IsLocal(path) || !strings.HasPrefix(filepath.Clean(path)+"/", "usr/") {
				t.Errorf("would write %q", path)
			}
			_, err := io.Copy(io.Discard, r)
			return err
		})
	})
}
