//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"hyperpack/e2e/testnode"
	"hyperpack/image"
	"hyperpack/internal/lib/fstree"
)

// writeImage writes the OCI layout of an image that has busybox in one layer, and in another size bytes that do not compress.
func writeImage(t testing.TB, dir, seed string, size int64) {
	busybox, err := fstree.FromFile(filepath.Join(testnode.Bare.Root(t), "usr/bin/busybox"))
	must(t, err)
	noise := fstree.Content{Size: size, Open: func() (io.ReadCloser, error) {
		return io.NopCloser(io.LimitReader(rand.NewChaCha8(sha256.Sum256([]byte(seed))), size)), nil
	}}
	img, err := image.Scratch(runtime.GOARCH)
	must(t, err)
	for _, entry := range []fstree.Entry{fstree.File("bin/busybox", 0o755, busybox), fstree.File("data", 0o644, noise)} {
		layer, err := fstree.Generated("", func(w io.Writer) error { return fstree.WriteTar(w, []fstree.Entry{entry}, time.Unix(0, 0)) })
		must(t, err)
		sum, err := layer.Digest()
		must(t, err)
		described := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayer, Digest: digest.NewDigestFromEncoded(digest.SHA256, sum), Size: layer.Size}
		img, err = image.Append(img, image.Addition{Layer: image.Layer{Blob: image.Blob{Descriptor: described, Open: layer.Open}, DiffID: described.Digest}})
		must(t, err)
	}
	files, err := image.Layout([]image.Tagged{{Image: img, Tags: []string{"example.test/" + seed + ":1"}}})
	must(t, err)
	must(t, os.MkdirAll(filepath.Join(dir, "blobs/sha256"), 0o755))
	for _, each := range files {
		file, err := os.Create(filepath.Join(dir, each.Path))
		must(t, err)
		must(t, fstree.Content{Size: each.Blob.Size, Open: each.Blob.Open}.CopyTo(file))
		must(t, file.Close())
	}
}

// BenchmarkBigImage packs two signed releases of a product with a 2 GB image, and installs the second. It takes 11 GB of disk.
func BenchmarkBigImage(b *testing.B) {
	testnode.Require(b, "time")
	s := newSigner(b)
	p, prebuilt := &packer{b: b, dir: s.dir}, "--prebuilt="+runtimeDist(b)+"/bin"
	writeRuntimeSpec(b, s.dir)
	run(b, "env", "--chdir", p.dir, hyperpack(b), "build", "--cache-dir=cache", "--only=bundle", prebuilt)
	writeImage(b, s.dir+"/big", "big", 2e9)
	p.forget()
	pack := func(version string) float64 {
		writeImage(b, s.dir+"/app"+version, "app"+version, 10e6)
		must(b, os.WriteFile(s.dir+"/hyperpack.yaml",
			fmt.Appendf(nil, "runtime: true\nproduct: {name: shop, version: %s}\nextraImages: [\"oci:big\", \"oci:app%[1]s\"]\n", version), 0o644))
		run(b, "sync", "--file-system", s.dir)
		return p.build(prebuilt, "--only=installer", "--sign-key=a.pem")
	}
	first := pack("1")
	row("the next release with a 2 GB image : the first", "s", pack("2"), first, "at most 0.200")
	loneRow("peak memory of packing a 2 GB image", "MiB", p.peak, "under 200 MiB")
	s.shell("mv dist/shop-2-*.run shop.run; rm -r big cache dist")
	b.Run("install", func(b *testing.B) { installBigImage(b, s.dir+"/shop.run") })
}

func installBigImage(b *testing.B, file string) {
	n := testnode.Start(b, testnode.Bare)
	run(b, "mv", file, n.Path("/root/shop.run"))
	n.WriteFile("/root/kube-env", testnode.KubeEnv(controlPlane), 0o600)
	// The peak is that of the largest of the installer's processes, with the pages of the binary that it has read.
	wantText(b, "the install", n.Shell("busybox time -f %M -o /root/peak /root/shop.run --env /root/kube-env 2>&1"), "importing example.test/big", "is Ready")
	kibibytes, err := strconv.ParseFloat(strings.TrimSpace(n.Run("cat", "/root/peak")), 64)
	must(b, err)
	loneRow("peak memory of installing a 2 GB image", "MiB", kibibytes/1024, "under 200 MiB")
}
