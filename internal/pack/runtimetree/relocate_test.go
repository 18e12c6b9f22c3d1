package runtimetree

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"hyperpack/internal/testkit/debiantest"
)

func TestARelocatedProgramRunsOnItsOwnLibrariesAlone(t *testing.T) {
	program, err := os.ReadFile("/bin/true")
	if _, notDebian := os.Stat("/etc/debian_version"); err != nil || notDebian != nil {
		t.Skip("this test needs Debian's loader and programs")
	}
	hostsLoader, err := interpreterOf(program)
	must(t, err)
	listed, err := exec.Command(hostsLoader, "--list", "/bin/true").Output()
	must(t, err)
	hostsLibc := string(regexp.MustCompile(`/\S+/libc\.so\.6`).Find(listed))
	loader, err := os.ReadFile(hostsLoader)
	must(t, err)
	loader, err = isolateLoader(loader)
	must(t, err)

	dir := t.TempDir()
	moved, err := relocate(program, dir+"/ld.so", dir)
	must(t, err)
	must(t, os.WriteFile(dir+"/ld.so", loader, 0o755))
	must(t, os.WriteFile(dir+"/true", moved, 0o755))
	run := func() (string, error) {
		command := exec.Command(dir + "/true")
		command.Env = []string{"LD_DEBUG=libs"}
		out, err := command.CombinedOutput()
		return string(out), err
	}
	if out, err := run(); err == nil || !strings.Contains(out, "libc.so.6: cannot open") {
		t.Errorf("with no C library of its own: %v\n%s", err, out)
	}
	must(t, os.Symlink(hostsLibc, filepath.Join(dir, "libc.so.6")))
	if out, err := run(); err != nil || !strings.Contains(out, "calling init: "+dir+"/libc.so.6") {
		t.Errorf("%v\n%s", err, out)
	}
	if _, err := relocate(moved, "/a", "/b"); err == nil {
		t.Error("a program got a second search path")
	}
}

func TestALoaderWithOtherStringsIsRefused(t *testing.T) {
	if _, err := isolateLoader([]byte("/etc/ld.so.cache\x00/etc/ld.so.preload\x00/lib64/\x00")); err == nil {
		t.Error("it would still search the host's folders")
	}
}

func FuzzRelocate(f *testing.F) {
	f.Add([]byte(debiantest.Program("libc.so.6")))
	if program, err := os.ReadFile("/bin/true"); err == nil {
		f.Add(program)
	}
	f.Fuzz(func(t *testing.T, program []byte) {
		if moved, err := relocate(program, "/ld.so", "/lib"); err == nil && !strings.HasSuffix(string(moved), "/lib\x00/ld.so\x00") {
			t.Error("the paths are not at the end")
		}
	})
}
