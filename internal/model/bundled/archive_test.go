package bundled_test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/bundled"
	"hyperpack/internal/model/releaseinfo"
)

func archiveOf(t testing.TB, entries ...fstree.Entry) ([]byte, releaseinfo.Runtime) {
	t.Helper()
	tree, err := fstree.New(entries...)
	if err != nil {
		t.Fatal(err)
	}
	var archive bytes.Buffer
	if err := bundled.Write(&archive, tree); err != nil {
		t.Fatal(err)
	}
	want := releaseinfo.Runtime{SHA256: fmt.Sprintf("%x", sha256.Sum256(archive.Bytes()))}
	for _, entry := range entries {
		want.Size += entry.Content.Size
	}
	return archive.Bytes(), want
}

func TestUnpack(t *testing.T) {
	archive, want := archiveOf(t,
		fstree.File("bin/runc", 0o755, fstree.Text("a program")), fstree.File("lib/xtables/a.so", 0o644, fstree.Text("a library")))
	dir := t.TempDir()
	if err := bundled.Unpack(t.Context(), bytes.NewReader(archive), &want, dir); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(filepath.Join(dir, "bin/runc")); err != nil || info.Mode()&0o100 == 0 {
		t.Errorf("runc cannot be run: %v, %v", info, err)
	}
	if text, err := os.ReadFile(filepath.Join(dir, "lib/xtables/a.so")); string(text) != "a library" {
		t.Errorf("the library is %q, %v", text, err)
	}

	other, smaller := want, want
	other.SHA256, smaller.Size = strings.Repeat("0", 64), want.Size-1
	linked, wantLinked := archiveOf(t, fstree.Symlink("bin", "/usr/bin"))
	for name, c := range map[string]struct {
		archive []byte
		want    releaseinfo.Runtime
	}{
		"another digest": {archive, other}, "too large": {archive, smaller}, "empty": {nil, want},
		"cut short": {archive[:len(archive)-3], want}, "lengthened": {append(bytes.Clone(archive), 1), want},
		"a link": {linked, wantLinked},
	} {
		err := bundled.Unpack(t.Context(), bytes.NewReader(c.archive), &c.want, t.TempDir())
		if err == nil || !strings.Contains(err.Error(), bundled.ArchiveName+" is damaged") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzWalk(f *testing.F) {
	archive, want := archiveOf(f, fstree.File("bin/runc", 0o755, fstree.Text("a program")))
	f.Add(archive)
	f.Fuzz(func(t *testing.T, data []byte) {
		err := bundled.Walk(t.Context(), bytes.NewReader(data), &want, func(header *tar.Header, content io.Reader) error {
			if !fs.ValidPath(header.Name) || header.Size > want.Size {
				t.Errorf("%q, of %d bytes", header.Name, header.Size)
			}
			_, err := io.Copy(io.Discard, content)
			return err
		})
		if (err == nil) != bytes.Equal(data, archive) {
			t.Errorf("got %v", err)
		}
	})
}
