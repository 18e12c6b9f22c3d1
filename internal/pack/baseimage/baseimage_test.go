package baseimage

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/pack/debian"
	"hyperpack/internal/testkit/debiantest"
)

type (
	pkg   = debiantest.Package
	files = []debiantest.File
)

var regular, symlink, dir = debiantest.Regular, debiantest.Symlink, debiantest.Dir

func writeDebs(t *testing.T, extra ...pkg) []debian.Deb {
	t.Helper()
	folder := t.TempDir()
	var debs []debian.Deb
	for _, p := range append(debiantest.BasePackages(), extra...) {
		deb := debian.Deb{Package: debian.Package{Name: p.Name, Version: "1.0-1", Arch: "amd64"}, File: filepath.Join(folder, p.Name)}
		if err := os.WriteFile(deb.File, p.Deb("amd64"), 0o644); err != nil {
			t.Fatal(err)
		}
		debs = append(debs, deb)
	}
	return debs
}

func mustAssemble(t *testing.T, debs []debian.Deb) *fstree.Tree {
	t.Helper()
	scratch := t.TempDir()
	tree, closer, err := Assemble(t.Context(), debs, scratch)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { closer.Close() })
	if litter, _ := os.ReadDir(scratch); len(litter) > 0 {
		t.Errorf("a killed build would leave %v", litter)
	}
	return tree
}

// describe gives a file's text, "-> TARGET" for a link, "folder" or "absent".
func describe(t *testing.T, tree *fstree.Tree, name string) string {
	t.Helper()
	switch entry, found := tree.Lookup(name); {
	case !found:
		return "absent"
	case entry.Kind == fstree.Directory:
		return "folder"
	case entry.Kind == fstree.SymbolicLink:
		return "-> " + entry.Target
	default:
		data, err := entry.Content.ReadAll()
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
}

func expect(t *testing.T, tree *fstree.Tree, want map[string]string) {
	t.Helper()
	for name, description := range want {
		if got := describe(t, tree, name); got != description {
			t.Errorf("%s is %q, want %q", name, got, description)
		}
	}
}

func TestFromMirrorToTree(t *testing.T) {
	mirror := debiantest.NewMirror(t, debiantest.BasePackages()...)
	client := debian.Client{CacheDir: t.TempDir(), Mirror: mirror.URL, Now: debiantest.FirstDate}
	lock, err := client.Resolve(t.Context(), Request("", nil, mirror.Keyring, []string{"ppc64le"}))
	if err != nil {
		t.Fatal(err)
	}
	debs, err := client.Download(t.Context(), lock, "ppc64le")
	if err != nil {
		t.Fatal(err)
	}
	tree := mustAssemble(t, debs)
	expect(t, tree, map[string]string{
		"bin": "-> usr/bin", "lib64": "-> usr/lib64", "lib32": "absent", "var/run": "-> /run",
		"usr/bin/sh": "-> dash", "usr/bin/cat": "-> busybox", "tmp": "folder",
		"usr/sbin/ip6tables-restore": "-> iptables-wrapper", "usr/sbin/ebtables": "-> xtables-nft-multi",
		"etc/ssl/certs/ca-certificates.crt": "first\nsecond\n",
		"etc/passwd":                        "root:*:0:0:root:/root:/bin/sh\nnonroot:*:65532:65532:nonroot:/nonexistent:/usr/sbin/nologin\n",
	})
	status := describe(t, tree, "var/lib/dpkg/status")
	if strings.Count(status, "Status: install ok installed\n\n") != len(debs) || !strings.Contains(status, "Package: libc6\nVersion: 1.0-1\nArchitecture: ppc64el\nSource: glibc\n") {
		t.Errorf("dpkg's status is:\n%s", status)
	}
	if sums := describe(t, tree, "var/lib/dpkg/info/libc6:ppc64el.md5sums"); !strings.Contains(sums, "libc.so.6\n") {
		t.Errorf("libc6's file list is %q", sums)
	}
}

func TestAddedPackages(t *testing.T) {
	setuid := regular("./sbin/mount.nfs", "mount")
	setuid.Mode = 0o6755
	tree := mustAssemble(t, writeDebs(t,
		pkg{Name: "aa", Fields: "Replaces: other, bb (<< 2)\n", Files: files{regular("./etc/replaced", "aa")}},
		pkg{Name: "bb", Files: files{regular("./etc/replaced", "bb"), regular("./etc/shared", "bb")}},
		pkg{Name: "cc", Files: files{
			dir("./lib/"), regular("./lib/old", "old"), dir("./var/run/"), regular("./var/run/x", "x"), regular("./bin/cat", "GNU"), setuid, regular("./etc/shared", "cc"),
			symlink("./etc", "usr"), symlink("./lib", "elsewhere"), symlink("./opt/root", "/"), regular("./opt/root/through", "inside"),
			{Header: tar.Header{Name: "./lib/hard", Typeflag: tar.TypeLink, Linkname: "./lib/old"}},
			regular("./usr/share/doc/cc/copyright", "terms"), regular("./usr/share/doc/cc/README", "words"), symlink("./usr/share/doc/dd", "cc"),
			regular("./usr/share/man/man1/cc.1", "manual"), regular("./usr/lib/x86_64-linux-gnu/gconv/EBCDIC.so", "table"),
		}},
	))
	expect(t, tree, map[string]string{
		"etc/replaced": "aa", "etc/shared": "cc", "etc": "folder", "lib": "-> usr/lib", "usr/lib/old": "old", "usr/lib/hard": "old",
		"run/x": "x", "usr/bin/cat": "GNU", "through": "inside", "usr/share/doc/cc/copyright": "terms", "usr/share/doc/dd": "-> cc",
		"usr/share/doc/cc/README": "absent", "usr/share/man": "absent", "usr/lib/x86_64-linux-gnu/gconv": "absent",
	})
	if entry, _ := tree.Lookup("usr/sbin/mount.nfs"); entry.Mode != 0o755 {
		t.Errorf("mount.nfs has mode %o", entry.Mode)
	}
	if sums := describe(t, tree, "var/lib/dpkg/info/cc.md5sums"); strings.Contains(sums, "README") || !strings.Contains(sums, "lib/old") {
		t.Errorf("the file list is %q", sums)
	}
}

func TestControlFieldsAreReadAsDpkgReadsThem(t *testing.T) {
	shipping := func(name, fields string, paths ...string) pkg {
		p := pkg{Name: name, Fields: fields}
		for _, path := range paths {
			p.Files = append(p.Files, regular(path, name))
		}
		return p
	}
	tree := mustAssemble(t, writeDebs(t,
		shipping("aa", "Replaces: bb:any, cc (<< 1), dd:i386, virtual\nmulti-arch:same\n", "./b", "./c", "./d", "./e"),
		shipping("bb", "", "./b"), shipping("cc", "", "./c"), shipping("dd", "", "./d"), shipping("ee", "Provides: virtual\n", "./e")))
	expect(t, tree, map[string]string{"b": "aa", "c": "cc", "d": "dd", "e": "ee", "var/lib/dpkg/info/aa.md5sums": "absent"})
}

func TestOrderOfPackagesDoesNotMatter(t *testing.T) {
	debs := writeDebs(t, pkg{Name: "aa", Files: files{regular("./etc/protocols", "other")}})
	random := rand.New(rand.NewPCG(1, 2))
	var first []byte
	for range 5 {
		random.Shuffle(len(debs), func(i, j int) { debs[i], debs[j] = debs[j], debs[i] })
		var archive bytes.Buffer
		if err := fstree.WriteTar(&archive, mustAssemble(t, debs).Entries(), debiantest.FirstDate); err != nil {
			t.Fatal(err)
		}
		if first == nil {
			first = archive.Bytes()
		} else if !bytes.Equal(first, archive.Bytes()) {
			t.Fatal("the trees differ")
		}
	}
}

func TestHostilePackagesAreRefused(t *testing.T) {
	header := func(h tar.Header) files { return files{{Header: h}} }
	for want, content := range map[string]files{
		`"./../escape" is not a path inside`:   {regular("./../escape", "")},
		`"./usr/../../x" is not a path inside`: {regular("./usr/../../x", "")},
		`"/etc/absolute" is not a path inside`: {regular("/etc/absolute", "")},
		`"etc/up" leads outside`:               {symlink("./etc/up", "../../host")},
		`"etc/top" leads outside`:              {symlink("./etc/top", "/..")},
		"too many levels":                      {symlink("./loop", "loop"), regular("./loop/x", "")},
		"taken for a deletion":                 {regular("./etc/.wh.passwd", "")},
		"longer than 1024":                     {regular(strings.Repeat("a/", 600)+"x", "")},
		"would replace a folder":               {regular("./etc", "")},
		"which is not a folder":                {regular("./file", ""), regular("./file/x", "")},
		"more than 4 GiB":                      header(tar.Header{Name: "./usr/share/man/huge", Size: 1 << 60}),
		"cut: unexpected EOF":                  header(tar.Header{Name: "./cut", Size: 1 << 20}),
		"a device":                             header(tar.Header{Name: "./dev/sda", Typeflag: tar.TypeBlock}),
		`hard link to "/etc/shadow"`:           header(tar.Header{Name: "./x", Typeflag: tar.TypeLink, Linkname: "/etc/shadow"}),
		"/usr/bin/broken: damaged ELF":         {regular("./usr/bin/broken", "\x7fELF and no more")},
		"/usr/bin/needy needs libgone.so.1,":   {regular("./usr/bin/needy", debiantest.Program("libc.so.6", "libgone.so.1"))},
	} {
		_, _, err := Assemble(t.Context(), writeDebs(t, pkg{Name: "zz", Files: content}), t.TempDir())
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}

func TestALockWithoutAStandardPackageIsRefused(t *testing.T) {
	for name, want := range map[string]string{"nftables": "program nft", "base-passwd": "passwd.master", "ca-certificates": "certificate", "libc6": debiantest.Loader} {
		debs := slices.DeleteFunc(writeDebs(t), func(deb debian.Deb) bool { return deb.Name == name })
		if _, _, err := Assemble(t.Context(), debs, t.TempDir()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("without %s: %v", name, err)
		}
	}
}

func TestAssembleStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := Assemble(ctx, writeDebs(t), t.TempDir()); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestLibrariesCountOnlyWhereTheLoaderLooks(t *testing.T) {
	library := fstree.Text("library")
	for _, test := range []struct {
		entry fstree.Entry
		found bool
	}{
		{fstree.File("usr/lib/x86_64-linux-gnu/libx.so.1", 0o644, library), true},
		{fstree.Symlink("usr/lib/libx.so.1", debiantest.Loader), true},
		{fstree.Symlink("usr/lib/libx.so.1", "libx.so.1.0"), false},
		{fstree.File("usr/lib/aarch64-linux-gnu/libx.so.1", 0o644, library), false},
		{fstree.File("opt/libx.so.1", 0o644, library), false},
	} {
		tree, err := fstree.New(test.entry, fstree.File(debiantest.Loader[1:], 0o755, library),
			fstree.File("usr/bin/x", 0o755, fstree.Text(debiantest.Program("libx.so.1"))))
		if err != nil {
			t.Fatal(err)
		}
		if err := CheckLibraries(tree); (err == nil) != test.found {
			t.Errorf("with %s %s: %v", test.entry.Path, test.entry.Target, err)
		}
	}
}
