//go:build linux

package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/selfinstall"
)

// TestMain lets the test's own program be both the stub and the hyperkube in its bundle.
func TestMain(m *testing.M) {
	switch {
	case os.Args[0] == "hyperkube":
		fmt.Printf("%q", os.Args[1:])
		os.Exit(7)
	case strings.HasSuffix(os.Args[0], ".run"):
		main()
	}
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRunsTheBundlesBinary(t *testing.T) {
	program, err := os.ReadFile("/proc/self/exe")
	must(t, err)
	file := func(sum [sha256.Size]byte) []byte {
		var file bytes.Buffer
		must(t, selfinstall.WriteHead(&file, program, sum))
		packer, err := zstd.NewWriter(&file, zstd.WithEncoderLevel(zstd.SpeedFastest))
		must(t, err)
		tree, err := fstree.New(fstree.File(installtree.Binary, 0o755, fstree.Bytes(program)))
		must(t, err)
		must(t, fstree.WriteTar(packer, tree.Entries(), time.Unix(0, 0)))
		must(t, packer.Close())
		return file.Bytes()
	}
	whole := file(sha256.Sum256(program))
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	path := filepath.Join(dir, "a copy.run")
	for _, c := range []struct {
		content []byte
		status  int
		want    string
	}{
		{whole, 7, fmt.Sprintf("%q", []string{"node", "install", path, "--env", "two words"})},
		{whole[:len(whole)-100_000], 1, "cut short or damaged"},
		{file([sha256.Size]byte{}), 1, "wrong SHA-256"},
		{program, 1, "no bundle in it"},
	} {
		must(t, os.WriteFile(path, c.content, 0o755))
		command := exec.Command(path, "--env", "two words")
		command.Env = []string{"TMPDIR=/nonexistent"}
		out, err := command.CombinedOutput()
		if command.ProcessState.ExitCode() != c.status || !strings.Contains(string(out), c.want) {
			t.Errorf("got %s (%v), want status %d and %s", out, err, c.status, c.want)
		}
	}
}
