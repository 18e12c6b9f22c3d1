package image

import (
	"bytes"
	"encoding/json"
	"io"
	"io/fs"
	"log"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/oci"
)

// files is a layout in memory.
type files map[string][]byte

func (f files) open(name string) (io.ReadCloser, error) {
	if f[name] == nil {
		return nil, fs.ErrNotExist
	}
	return fstree.Bytes(f[name]).Open()
}

func (f files) put(t *testing.T, mediaType string, document any) ocispec.Descriptor {
	blob, err := jsonBlob(mediaType, document)
	must(t, err)
	f[oci.BlobPath(blob.Digest)] = []byte(text(t, blob))
	return blob.Descriptor
}

// manifest stores a manifest with no layers, which calls itself ownType and is filed as OCI's.
func (f files) manifest(t *testing.T, ownType, configType string, config any) ocispec.Descriptor {
	return f.put(t, ocispec.MediaTypeImageManifest, ocispec.Manifest{MediaType: ownType, Config: f.put(t, configType, config)})
}

func (f files) load(d ocispec.Descriptor) (Image, error) {
	return Load(d, func(d ocispec.Descriptor) (io.ReadCloser, error) { return f.open(oci.BlobPath(d.Digest)) })
}

func text(t *testing.T, blob Blob) string {
	data, err := fstree.Content{Size: blob.Size, Open: blob.Open}.ReadAll()
	must(t, err)
	return string(data)
}

func rootFS(kind string) ocispec.Image { return ocispec.Image{RootFS: ocispec.RootFS{Type: kind}} }

func TestALayoutMayHoldMoreThanImages(t *testing.T) {
	f := files{}
	var err error
	f["index.json"], err = json.Marshal(newIndex([]ocispec.Descriptor{
		{MediaType: "text/plain", Digest: "other:abc"},
		f.manifest(t, "", "application/vnd.example.chart", "not a config"),
		f.manifest(t, "", ocispec.MediaTypeImageConfig, rootFS("layers")),
	}))
	must(t, err)
	if images, err := readLayout(f.open); err != nil || len(images) != 1 {
		t.Errorf("got %d images, %v", len(images), err)
	}
}

func TestLoadRefusesWhatIsNoImage(t *testing.T) {
	f := files{}
	for want, d := range map[string]ocispec.Descriptor{
		"application/vnd.example.chart": f.manifest(t, "", "application/vnd.example.chart", rootFS("layers")),
		ocispec.MediaTypeImageIndex:     f.manifest(t, ocispec.MediaTypeImageIndex, ocispec.MediaTypeImageConfig, rootFS("layers")),
		`of the type "disk"`:            f.manifest(t, "", ocispec.MediaTypeImageConfig, rootFS("disk")),
	} {
		if _, err := f.load(d); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAManifestHasTheTypeThatItStates(t *testing.T) {
	f := files{}
	for own, want := range map[types.MediaType]types.MediaType{types.DockerManifestSchema2: types.DockerManifestSchema2, "": types.OCIManifestSchema1} {
		img, err := f.load(f.manifest(t, string(own), string(types.DockerConfigJSON), rootFS("layers")))
		if err != nil || img.Manifest.MediaType != string(want) {
			t.Errorf("got %q, %v; want %s", img.Manifest.MediaType, err, want)
		}
	}
}

func TestRequiredListsAreNeverNull(t *testing.T) {
	scratch, err := Scratch("amd64")
	must(t, err)
	nothing, err := Layout(nil)
	must(t, err)
	for _, blob := range []Blob{scratch.Config, scratch.Manifest, nothing[0].Blob} {
		if document := text(t, blob); strings.Contains(document, "null") {
			t.Error(document)
		}
	}
}

func TestAnArchiveListsAnImageThatHasNoName(t *testing.T) {
	img, _ := sample(t)
	var archive bytes.Buffer
	must(t, WriteArchive(&archive, []Tagged{{Image: img.Image}}, time.Unix(0, 0)))
	if got, err := readBytes(t, archive.Bytes()); err != nil || len(got) != 1 || got[0].Tags != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestADockerArchiveWithAStrayIndex(t *testing.T) {
	img, archive := sample(t)
	archive = bytes.Replace(archive, []byte(`"manifests"`), []byte(`"something"`), 1)
	// The marker is the last file, and the first of two zero blocks ends an archive.
	archive = append(archive[:bytes.LastIndex(archive, []byte("oci-layout"))], make([]byte, 1024)...)
	if got, err := readBytes(t, archive); err != nil || len(got) != 1 || got[0].Config.Digest != img.Config.Digest {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAppendGivesDockerLayersTheirOCITypes(t *testing.T) {
	base, _ := sample(t)
	top := Layer{base.Layers[0], digest.FromString("top")}
	for docker, want := range map[string]string{
		"diff.tar": "v1.tar", "diff.tar.gzip": "v1.tar+gzip", "diff.tar.zstd": "v1.tar+zstd", "foreign.diff.tar.gzip": "nondistributable.v1.tar+gzip",
	} {
		base.Layers[0].MediaType = "application/vnd.docker.image.rootfs." + docker
		img, err := Append(base.Image, Addition{Layer: top})
		must(t, err)
		if got := img.Layers[0].MediaType; got != "application/vnd.oci.image.layer."+want {
			t.Errorf("%s became %s", docker, got)
		}
	}
}

func TestPullPrefersTheVariantThatEveryMachineRuns(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(server.Listener.Addr().String() + "/app:v1")
	must(t, err)
	var index v1.ImageIndex = empty.Index
	for _, on := range [][2]string{{"amd64", "v3"}, {"amd64", ""}, {"arm64", "v9"}} {
		img, err := random.Image(10, 1)
		must(t, err)
		platform := &v1.Platform{OS: "linux", Architecture: on[0], Variant: on[1]}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: img, Descriptor: v1.Descriptor{Platform: platform}})
	}
	must(t, remote.WriteIndex(tag, index))
	listed, err := index.IndexManifest()
	must(t, err)
	for arch, at := range map[string]int{"amd64": 1, "arm64": 2} {
		if img, err := Pull(tag, arch); err != nil || img.Manifest.Digest.String() != listed.Manifests[at].Digest.String() {
			t.Errorf("%s: got %s, %v", arch, img.Manifest.Digest, err)
		}
	}
}
