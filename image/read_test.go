package image

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/oci"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sample(t testing.TB) (Tagged, []byte) {
	empty := make([]byte, 1024)
	blob := Blob{ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayer, Digest: digest.FromBytes(empty), Size: 1024}, fstree.Bytes(empty).Open}
	scratch, err := Scratch("arm64")
	must(t, err)
	img, err := Append(scratch, Addition{Layer: Layer{blob, blob.Digest}})
	must(t, err)
	tagged := Tagged{img, []string{"example.test/a:1", "example.test/b:2"}}
	var archive bytes.Buffer
	must(t, WriteArchive(&archive, []Tagged{tagged}, time.Unix(0, 0)))
	return tagged, archive.Bytes()
}

func readBytes(t testing.TB, archive []byte) ([]Tagged, error) {
	path := filepath.Join(t.TempDir(), "image.tar")
	must(t, os.WriteFile(path, archive, 0o644))
	return ReadArchive(path)
}

func TestArchiveKeepsDigestPlatformAndTags(t *testing.T) {
	want, archive := sample(t)
	got, err := readBytes(t, archive)
	must(t, err)
	if len(got) != 1 || !reflect.DeepEqual(got[0].Manifest.Descriptor, want.Manifest.Descriptor) || !reflect.DeepEqual(got[0].Tags, want.Tags) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestHostileArchivesAreRefused(t *testing.T) {
	img, good := sample(t)
	oneEntry := func(name string, size int64, text string) []byte {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		must(t, w.WriteHeader(&tar.Header{Name: name, Size: max(size, int64(len(text)))}))
		_, err := io.WriteString(w, text)
		if size == 0 {
			err = errors.Join(err, w.Close())
		}
		must(t, err)
		return archive.Bytes()
	}
	indexOf := func(d digest.Digest, size int64) []byte {
		index, err := json.Marshal(newIndex([]ocispec.Descriptor{{MediaType: ocispec.MediaTypeImageManifest, Digest: d, Size: size}}))
		must(t, err)
		return oneEntry("index.json", 0, string(index))
	}
	for _, test := range []struct {
		want    string
		archive []byte
	}{
		{"leads outside", oneEntry("../index.json", 0, "{}")},
		{"leads outside", oneEntry("/index.json", 0, "{}")},
		{"not a whole", oneEntry("index.json", 1<<50, "{}")},
		{"not a whole", good[:1500]},
		{"uncompressed", append([]byte{0x1f, 0x8b}, good...)},
		{"at most 4 MiB", oneEntry("index.json", 0, strings.Repeat(" ", oci.MaxDocument)+"{}")},
		{"not a SHA-256 digest", indexOf("sha256:../../../etc/passwd", 10)},
		{"may have 4194304", indexOf(img.Manifest.Digest, 1<<40)},
		{"does not match its digest", bytes.Replace(good, []byte(`"architecture":"arm64"`), []byte(`"architecture":"amd64"`), 1)},
		{"manifest.json", oneEntry("other", 0, "")},
	} {
		if _, err := readBytes(t, test.archive); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}

func FuzzReadArchive(f *testing.F) {
	_, archive := sample(f)
	f.Add(archive)
	f.Fuzz(func(t *testing.T, archive []byte) {
		images, _ := readBytes(t, archive)
		for _, img := range images {
			for _, blob := range img.Blobs() {
				if err := blob.Digest.Validate(); err != nil {
					t.Error(err)
				}
			}
		}
	})
}
