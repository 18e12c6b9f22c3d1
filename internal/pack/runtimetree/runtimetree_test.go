package runtimetree

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"hyperpack/internal/model/bundled"
	"hyperpack/internal/pack/baseimage"
	"hyperpack/internal/pack/debian"
	"hyperpack/internal/testkit/debiantest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestScriptsWorkInAnyFolder(t *testing.T) {
	top := filepath.Join(t.TempDir(), "a $folder")
	write := func(dir, name, text string) {
		must(t, os.MkdirAll(filepath.Join(top, dir), 0o755))
		must(t, os.WriteFile(filepath.Join(top, dir, name), []byte(text), 0o755))
	}
	for _, name := range bundled.Tools() {
		write(bundled.ToolsDir, name, script(name))
	}
	write(bundled.LibDir, filepath.Base(bundled.Loader), "#!/bin/sh\nprintf '%s|' \"$@\" \"$XTABLES_LIBDIR\"\n")
	for _, c := range []struct{ name, mode, want string }{
		{"nft", "", "nft"},
		{"iptables", "", "xtables-nft-multi|iptables"},
		{"ip6tables-restore", "legacy", "xtables-legacy-multi|ip6tables-restore"},
		{"iptables-nft-save", "legacy", "xtables-nft-multi|iptables-save"},
		{"ip6tables-legacy", "", "xtables-legacy-multi|ip6tables"},
	} {
		command := exec.Command(filepath.Join(top, bundled.ToolsDir, c.name), "two words")
		command.Env = []string{bundled.ModeVariable + "=" + c.mode}
		out, err := command.CombinedOutput()
		lib := top + "/tools/../lib"
		if want := "--library-path|" + lib + "|" + lib + "exec/" + c.want + "|two words|" + lib + "/xtables|"; err != nil || string(out) != want {
			t.Errorf("%s ran %q (%v), want %q", c.name, out, err, want)
		}
	}
}

func TestNewestGlibc(t *testing.T) {
	for versions, want := range map[string]string{
		"GLIBC_2.4 GLIBC_2.38 GLIBC_2.2.5":    "2.38",
		"GLIBC_2.34 GLIBC_ABI_DT_RELR":        "2.36",
		"LIBMNL_9.0 GLIBC_PRIVATE GLIBC_2.17": "2.17",
	} {
		if got := newestGlibc("", strings.Fields(versions)); got != want {
			t.Errorf("%s need %s, not %s", versions, want, got)
		}
	}
}

func TestAssembleRefuses(t *testing.T) {
	// Without its one segment, which follows the header and names the loader.
	static := debiantest.Program()[:64] + "\x00" + debiantest.Program()[65:]
	for want, c := range map[string]struct{ runc, without string }{
		"cannot bundle Debian's /usr/sbin/runc":           {debiantest.Program("libc.so.6"), ""},
		"it needs libmnl.so.0, which no package provides": {static, "libmnl0"},
		"no package provides /usr/sbin/nft":               {static, "nftables"},
	} {
		var debs []debian.Deb
		for _, p := range debiantest.RuntimePackages(c.runc) {
			if p.Name != c.without && (p.Pocket == debiantest.Testing || p.Name != RuncPackage && p.Name != glibcPackage) {
				deb := debian.Deb{Package: debian.Package{Name: p.Name, Version: cmp.Or(p.Version, "1.0-1"), Arch: "amd64"}, File: filepath.Join(t.TempDir(), "deb")}
				must(t, os.WriteFile(deb.File, p.Deb("amd64"), 0o644))
				debs = append(debs, deb)
			}
		}
		root, err := baseimage.Unpack(t.Context(), debs, t.TempDir())
		must(t, err)
		if _, err := Assemble(nil, root); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		must(t, root.Close())
	}
}

func TestToolsThatNeedANewerGlibcAreRefused(t *testing.T) {
	for needed, refused := range map[string]bool{"2.38": false, "2.43": false, "2.44": true} {
		if err := (&Layout{glibc: needed}).CheckGlibc([]debian.Package{{Name: glibcPackage, Version: "2.43-7"}}); (err != nil) != refused {
			t.Errorf("%s: %v", needed, err)
		}
	}
}
