package images

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/klauspost/compress/zstd"
)

func value[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func dockerArchive(image v1.Image) []byte {
	var plain bytes.Buffer
	value(0, tarball.Write(value(name.NewTag("example.test/app:1")), image, &plain))
	return plain.Bytes()
}

// ociArchive holds the image for arm64, beside another for amd64.
func ociArchive(t testing.TB, image v1.Image, annotation string) []byte {
	on := func(arch string, image v1.Image) mutate.IndexAddendum {
		return mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}}
	}
	dir := t.TempDir()
	both := mutate.AppendManifests(empty.Index, on("amd64", value(random.Image(10, 1))), on("arm64", image))
	value(0, value(layout.Write(dir, empty.Index)).AppendIndex(both, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": annotation})))
	var plain bytes.Buffer
	writer := tar.NewWriter(&plain)
	value(0, writer.AddFS(os.DirFS(dir)))
	value(0, writer.Close())
	return plain.Bytes()
}

func fromBytes(t *testing.T, data []byte, arch string) (Archive, error) {
	path := filepath.Join(t.TempDir(), "archive")
	value(0, os.WriteFile(path, data, 0o644))
	return FromFile(path, arch)
}

func TestFromFileReadsEachFormat(t *testing.T) {
	image := value(random.Image(100, 2))
	for format, plain := range map[string][]byte{"docker": dockerArchive(image), "OCI": ociArchive(t, image, "example.test/app:1")} {
		var zipped bytes.Buffer
		writer := gzip.NewWriter(&zipped)
		value(writer.Write(plain))
		value(0, writer.Close())
		for compression, data := range map[string][]byte{"plain": plain, "gzip": zipped.Bytes(), "zstd": zstd.EncodeTo(nil, plain)} {
			archive, err := fromBytes(t, data, "arm64")
			if err != nil || len(archive.Images) != 1 || archive.Images[0].ID != value(image.ConfigName()).String() || !Holds([]Archive{archive}, "example.test/app:1") {
				t.Errorf("%s, %s: %+v, %v", format, compression, archive.Images, err)
			}
		}
	}
}

func oneEntry(header tar.Header, content string) []byte {
	var plain bytes.Buffer
	writer := tar.NewWriter(&plain)
	header.Size += int64(len(content))
	value(0, writer.WriteHeader(&header))
	value(writer.Write([]byte(content)))
	_ = writer.Close() // It fails for an entry that claims more than it has.
	return plain.Bytes()
}

func TestFromFileNamesWhatIsWrong(t *testing.T) {
	image := value(random.Image(5000, 1))
	for want, data := range map[string][]byte{
		"holds no image;":       nil,
		"not a tar archive":     []byte(strings.Repeat("text\n", 200)),
		"cut short":             dockerArchive(image)[:3000],
		"has no name":           ociArchive(t, image, "latest"),
		"is not an image name":  ociArchive(t, image, "--flag=a/b"),
		"lies outside":          oneEntry(tar.Header{Name: "../x"}, ""),
		"leads outside":         oneEntry(tar.Header{Name: "a", Typeflag: tar.TypeSymlink, Linkname: "../x"}, ""),
		"the limit is 256 GiB":  oneEntry(tar.Header{Name: "a", Size: 1 << 50}, ""),
		`lacks "config.json"`:   oneEntry(tar.Header{Name: "manifest.json"}, `[{"Config":"config.json"}]`),
		"cannot unmarshal bool": oneEntry(tar.Header{Name: "index.json"}, `true`),
	} {
		if _, err := fromBytes(t, data, "arm64"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	if _, err := fromBytes(t, ociArchive(t, image, "example.test/app:1"), "s390x"); err == nil || !strings.Contains(err.Error(), "this machine is linux/s390x") {
		t.Errorf("another architecture: %v", err)
	}
}

func TestFullName(t *testing.T) {
	digest := "sha256:" + strings.Repeat("ab", 32)
	for short, want := range map[string]string{
		"busybox":                           "docker.io/library/busybox:latest",
		"acme/app:1":                        "docker.io/acme/app:1",
		"index.docker.io/library/busybox:1": "docker.io/library/busybox:1",
		"Registry/app:1":                    "Registry/app:1",
		"registry:5000/app:1@" + digest:     "registry:5000/app@" + digest,
		"localhost/app":                     "localhost/app:latest",
		"registry:5000/app":                 "registry:5000/app:latest",
		"example.test/app@" + digest:        "example.test/app@" + digest,
	} {
		if got := fullName(short); got != want {
			t.Errorf("%s is %s, want %s", short, got, want)
		}
	}
}

func FuzzScan(f *testing.F) {
	image := value(random.Image(10, 1))
	f.Add(dockerArchive(image))
	f.Add(ociArchive(f, image, "example.test/app:1"))
	f.Fuzz(func(t *testing.T, plain []byte) {
		images, _ := scan(bytes.NewReader(plain), "arm64")
		for _, tag := range tagsOf(images) {
			if strings.HasPrefix(tag, "-") || strings.ContainsAny(tag, " \n\"") {
				t.Errorf("accepted the name %q", tag)
			}
		}
	})
}
