//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"

	"hyperpack/e2e/testnode"
	"hyperpack/image"
	"hyperpack/internal/lib/gzsplice"
	"hyperpack/internal/model/component"
	"hyperpack/internal/pack/baseimage"
	"hyperpack/internal/pack/debian"
	"hyperpack/internal/pack/lock"
)

// baseLayer returns the path of the release's compressed base layer, which the peers build on too.
func baseLayer(b *testing.B) string {
	images, err := image.ReadLayout(dist(b) + "/oci")
	must(b, err)
	return dist(b) + "/oci/blobs/sha256/" + images[0].Layers[0].Digest.Encoded()
}

// upstreamSteps does what Kubernetes' release scripts do with compiled programs: four images, built
// and saved side by side, and then one tarball.
const upstreamSteps = `
cd /root/kubernetes/server/bin
for name in kube-apiserver kube-controller-manager kube-scheduler kube-proxy; do
	(
		mkdir /root/$name; ln $name /root/$name/
		printf 'FROM base\nCOPY --chmod=755 %s /usr/local/bin/\n' $name >/root/$name/Dockerfile
		docker buildx build --quiet --load --tag $name:v1 /root/$name
		docker save --output $name.tar $name:v1
	) &
	builds="$builds $!"
done
for build in $builds; do wait $build; done
tar -C /root -czf /root/server.tar.gz kubernetes
`

// upstreamMethod returns the seconds that upstreamSteps take in a node, and the tarball's megabytes.
func upstreamMethod(b *testing.B) (float64, float64) {
	for _, c := range coreComponents() {
		standalone(b, c.Name)
	}
	n := testnode.Start(b, testnode.Docker)
	defer n.PowerCut()
	for _, c := range coreComponents() {
		if c.Name != component.Etcd {
			n.Copy(standalone(b, c.Name), "/root/kubernetes/server/bin/"+c.Name)
		}
	}
	n.Copy(baseLayer(b), "/root/base.tar.gz")
	n.Await("", "docker", "import", "/root/base.tar.gz", "base")
	run(b, "sync")
	return seconds(func() { n.Shell(upstreamSteps) }), megabytes(b, n.Path("/root/server.tar.gz"))
}

// craneAppend returns the seconds that crane takes to put the binary on the base, and the archive's megabytes.
func craneAppend(b *testing.B) (float64, float64) {
	testnode.Require(b, "crane")
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	dir, under := b.TempDir(), server.Listener.Addr().String()+"/base:v1"
	run(b, "crane", "append", "--new_layer", baseLayer(b), "--new_tag", under)
	run(b, "tar", "-C", filepath.Dir(hyperkubeIn(dist(b))), "-cf", dir+"/layer.tar", "hyperkube")
	took := medianOf(3, func() float64 {
		return seconds(func() {
			run(b, "crane", "append", "--base", under, "--new_layer", dir+"/layer.tar", "--new_tag", "example.test/proxy:v1", "--output", dir+"/image.tar")
		})
	})
	return took, megabytes(b, dir, "image.tar")
}

func BenchmarkBase(b *testing.B) {
	testnode.Require(b, "mmdebstrap", "dpkg-deb")
	p := newPacker(b)
	locked, err := lock.Read(filepath.Join(p.dir, lock.FileName))
	must(b, err)
	client := debian.Client{CacheDir: p.dir + "/cache/debian", Offline: true}
	var debs []debian.Deb
	ours := medianOf(5, func() float64 {
		return seconds(func() {
			debs, err = client.Download(b.Context(), locked.Debian, runtime.GOARCH)
			must(b, err)
			tree, files, err := baseimage.Assemble(b.Context(), debs, p.dir)
			must(b, err)
			defer files.Close()
			must(b, gzsplice.WriteTar(io.Discard, tree.Entries(), locked.Date, nil))
		})
	})

	// With no dependencies in its index, a repository of these files gives mmdebstrap exactly our packages.
	repository := b.TempDir()
	var names []string
	var packages strings.Builder
	for i, deb := range debs {
		names = append(names, deb.Name)
		run(b, "cp", deb.File, repository+"/"+strconv.Itoa(i)+".deb")
		fmt.Fprintf(&packages, "%sFilename: ./%d.deb\nSize: %d\nSHA256: %s\n\n", run(b, "dpkg-deb", "--field", deb.File, "Package", "Version", "Architecture"), i, deb.Size, deb.SHA256)
	}
	must(b, os.WriteFile(repository+"/Packages", []byte(packages.String()), 0o644))
	extract := func(source string) float64 {
		return medianOf(3, func() float64 {
			return seconds(func() {
				run(b, "mmdebstrap", "--quiet", "--variant=extract", "--aptopt=APT::Sandbox::User \"root\"", "--include="+strings.Join(names, ","), locked.Debian.Suite, b.TempDir()+"/base.tar", source)
			})
		})
	}
	row("base layer : mmdebstrap, the same names from the mirror", "s", ours, extract(testnode.HostMirror(b)), "at most 0.333")
	row("base layer : mmdebstrap, just our files from a local folder", "s", ours, extract("deb [trusted=yes] copy://"+repository+" ./"), "")
	loneRow("base layer, compressed", "MB", megabytes(b, baseLayer(b)), "at most 12 MB")
}
