package fstree

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestAddRefusesPathsThatLeaveOrBreakTheTree(t *testing.T) {
	for _, name := range []string{"", ".", "/etc", "../x", "a/../../x", "a//b", "lib/x", "usr"} {
		tree, err := New(Symlink("lib", "usr/lib"), Dir("usr", 0o755))
		if err != nil {
			t.Fatal(err)
		}
		if err := tree.Add(File(name, 0o644, Text("x"))); err == nil {
			t.Errorf("Add(%q) succeeded", name)
		}
	}
}

func TestResolveStaysInsideTheRoot(t *testing.T) {
	tree, err := New(Symlink("lib", "usr/lib"), Symlink("usr/lib/up", "../../../../etc"),
		Symlink("usr/lib/abs", "/lib/libc.so"), Symlink("loop", "loop"))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"/lib/libc.so": "usr/lib/libc.so", "lib/up/passwd": "etc/passwd", "lib/abs": "usr/lib/libc.so",
		"lib/..": "usr", "../..": ".",
	} {
		if got, err := tree.Resolve(name); err != nil || got != want {
			t.Errorf("Resolve(%q) = %q, %v; want %q", name, got, err, want)
		}
	}
	if _, err := tree.Resolve("loop"); err == nil {
		t.Error("a link to itself resolved")
	}
}

func TestWriteTarIsSortedAndReadable(t *testing.T) {
	long := "b/" + strings.Repeat("n", 200)
	tree, err := New(File(long, 0o644, Text("hello")), Symlink("c", "b"), File("a", 0o755, Text("")))
	if err != nil {
		t.Fatal(err)
	}
	var archive bytes.Buffer
	if err := WriteTar(&archive, tree.Entries(), time.Unix(1700000000, 5)); err != nil {
		t.Fatal(err)
	}
	var got []string
	for reader := tar.NewReader(&archive); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(reader)
		if err != nil || header.ModTime.Unix() != 1700000000 || header.Uid != 0 {
			t.Errorf("%s: time %v, owner %d, error %v", header.Name, header.ModTime, header.Uid, err)
		}
		got = append(got, header.Name+"="+header.Linkname+string(body))
	}
	if diff := cmp.Diff([]string{"a=", "b/=", long + "=hello", "c=b"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestCopyToNoticesAChangedSize(t *testing.T) {
	for _, size := range []int64{4, 6} {
		content := Text("hello")
		content.Size = size
		if err := content.CopyTo(io.Discard); err == nil {
			t.Errorf("five bytes passed for %d", size)
		}
	}
}
