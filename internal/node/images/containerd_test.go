package images

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"hyperpack/internal/model/releaseinfo"
)

func TestShortNamesOfALayoutGetTheirFullForm(t *testing.T) {
	dir := t.TempDir()
	value(0, os.WriteFile(filepath.Join(dir, "ctr"), []byte("#!/bin/sh\nshift 3\necho \"$@\" >>\"$0.log\"\n"), 0o755))
	t.Setenv("PATH", dir)
	value(0, containerd{}.load(t.Context(), strings.NewReader(""), []releaseinfo.Image{
		{Tags: []string{"app:1", "example.test/app:1"}, Digest: "sha256:1"},
		{Tags: []string{"from-docker-archive:1"}},
	}))
	want := "import -\ntag --force app:1 docker.io/library/app:1\n"
	if got := string(value(os.ReadFile(filepath.Join(dir, "ctr.log")))); got != want {
		t.Errorf("ctr was asked to:\n%s", got)
	}
}
