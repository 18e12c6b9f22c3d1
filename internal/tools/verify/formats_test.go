package verify

import (
	"bytes"
	"io"
	"io/fs"
	"path"
	"strings"
	"testing"
	"time"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/baseimage"
	"hyperpack/internal/pack/ospackage"
	"hyperpack/internal/testkit/debiantest"
)

func testVerifier(t testing.TB) *verifier {
	return &verifier{
		Options: Options{ScratchDir: t.TempDir()}, ctx: t.Context(), abort: func(err error) { t.Fatal(err) },
		release: &releaseinfo.Release{Version: "v1.37.3", Tag: "v1.37.3"},
	}
}

// No build gives such a base, since the build makes the same checks.
func TestABaseWithAMissingLibraryOrAForeignProgram(t *testing.T) {
	tree, err := fstree.New()
	for name, text := range map[string]string{
		"usr/sbin/iptables":   debiantest.Program("libxtables.so.12"),
		baseimage.WrapperPath: "",
		"var/lib/dpkg/status": "Package: iptables\nVersion: 1\n",
	} {
		if err == nil {
			err = tree.Add(fstree.File(name, 0o755, section(strings.NewReader(text), 0, int64(len(text)))))
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	var found string
	layer := place{verifier: testVerifier(t), tree: tree, collect: func(entry, message string) { found += entry + ": " + message + "\n" }}
	layer.checkBase(platform{&releaseinfo.Platform{Arch: "s390x"}})
	for _, want := range []string{"/usr/sbin/iptables needs", "libxtables.so.12", "usr/sbin/iptables: it is built for amd64, not for s390x", "has the package iptables 1"} {
		if !strings.Contains(found, want) {
			t.Errorf("%q is not among:\n%s", want, found)
		}
	}
}

// FuzzFormats feeds every reader of archives. Whatever one accepts has only paths inside it.
func FuzzFormats(f *testing.F) {
	v := testVerifier(f)
	tree, err := fstree.New(fstree.File("usr/bin/a", 0o755, fstree.Text("a")), fstree.Symlink("usr/bin/b", "a"))
	if err != nil {
		f.Fatal(err)
	}
	seed := ospackage.Payload{Release: v.release, Arch: "amd64", Tree: tree, ScratchDir: v.ScratchDir}
	formats := []struct {
		read  format
		write func(io.Writer) error
	}{
		{tarFormat(uncompressed), func(w io.Writer) error { return fstree.WriteTar(w, tree.Entries(), time.Unix(0, 0)) }},
		{readAr, seed.WriteDeb},
		{rpmFormat(path.Base(artefact.RPM(v.release, "amd64"))), seed.WriteRPM},
		{readEROFS, seed.WriteSysext},
	}
	for i, format := range formats {
		var archive bytes.Buffer
		if err := format.write(&archive); err != nil {
			f.Fatal(err)
		}
		f.Add(uint8(i), archive.Bytes())
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		r := io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
		_ = v.unpack(r.Size(), func(u *unpacker) error { return formats[int(which)%len(formats)].read(u, r) }, func(tree *fstree.Tree) {
			for _, entry := range tree.Entries() {
				if !fs.ValidPath(path.Join(path.Dir(entry.Path), entry.Target)) || path.IsAbs(entry.Target) {
					t.Errorf("accepted %q -> %q", entry.Path, entry.Target)
				}
			}
		})
	})
}
