package ocilayout

import (
	"bytes"
	"io"
	"io/fs"
	"strings"
	"testing"

	"hyperpack/image"
	"hyperpack/internal/lib/fstree"
)

// twoPlatforms returns a layout's files, and an opener for them.
func twoPlatforms(t testing.TB) (map[string][]byte, Opener) {
	var images []image.Tagged
	for _, arch := range []string{"amd64", "arm64"} {
		img, err := image.Scratch(arch)
		if err != nil {
			t.Fatal(err)
		}
		images = append(images, image.Tagged{Image: img, Tags: []string{"example.com/app:v1"}})
	}
	written, err := image.Layout(images)
	files := map[string][]byte{}
	for _, file := range written {
		if err == nil {
			files[file.Path], err = fstree.Content{Size: file.Blob.Size, Open: file.Blob.Open}.ReadAll()
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return files, func(name string) (io.ReadCloser, error) {
		if !fs.ValidPath(name) {
			panic("asked to open " + name)
		} else if files[name] == nil {
			return nil, fs.ErrNotExist
		}
		return io.NopCloser(bytes.NewReader(files[name])), nil
	}
}

func TestVisit(t *testing.T) {
	files, open := twoPlatforms(t)
	var got []string
	visit := func(named Named) error {
		for _, img := range named.Images {
			got = append(got, named.Name, img.Manifest.Platform.Architecture)
		}
		return nil
	}
	if err := Visit(open, visit); err != nil || strings.Join(got, " ") != "example.com/app:v1 amd64 example.com/app:v1 arm64" {
		t.Errorf("got %v, %v", got, err)
	}
	for name, data := range files {
		// Unlike a reader of other people's layouts, it skips no platform whose blobs are gone.
		if delete(files, name); name != "oci-layout" && Visit(open, visit) == nil {
			t.Errorf("it passed without %s", name)
		}
		files[name] = data
	}
}

func FuzzVisit(f *testing.F) {
	files, open := twoPlatforms(f)
	f.Add(files["index.json"])
	f.Add(bytes.ReplaceAll(files["index.json"], []byte("sha256:"), []byte("sha256:../../../")))
	f.Fuzz(func(t *testing.T, index []byte) {
		files["index.json"] = index
		_ = Visit(open, func(named Named) error {
			if named.Name == "" || len(named.Images) == 0 {
				t.Errorf("got %+v", named)
			}
			return nil
		})
	})
}
