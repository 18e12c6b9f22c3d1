package release_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/testkit/releasetest"
)

const arch = runtime.GOARCH

var binDir = releaseinfo.BinDir(arch)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return data
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one that says %q", err, part)
		}
	}
}

func wantEqual(t *testing.T, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

var snapshot = releasetest.Snapshot

// checkSums does what `sha256sum -c` does, and returns the index.
func checkSums(t *testing.T, dir string) *releaseinfo.Release {
	t.Helper()
	list, err := checksums.Parse(readFile(t, dir, checksums.FileName))
	must(t, err)
	for name, want := range list {
		wantEqual(t, name, fmt.Sprintf("%x", sha256.Sum256(readFile(t, dir, name))), want)
	}
	release, err := releaseinfo.Read(dir)
	must(t, err)
	for _, file := range release.Files {
		wantEqual(t, file.Path+" in the index", file.SHA256, list[file.Path])
	}
	return release
}

type tarEntry struct {
	link string
	data []byte
}

// untar returns a tar's files and links, read by the standard library alone.
func untar(t *testing.T, r io.Reader) map[string]tarEntry {
	t.Helper()
	entries := map[string]tarEntry{}
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// gzip checks its CRC only at the very end.
			_, err = io.Copy(io.Discard, r)
			must(t, err)
			return entries
		}
		must(t, err)
		data, err := io.ReadAll(archive)
		must(t, err)
		if header.Typeflag != tar.TypeDir {
			entries[header.Name] = tarEntry{header.Linkname, data}
		}
	}
}

func untarGzip(t *testing.T, path ...string) map[string]tarEntry {
	t.Helper()
	plain, err := gzip.NewReader(bytes.NewReader(readFile(t, path...)))
	must(t, err)
	plain.Multistream(false)
	return untar(t, plain)
}
