//go:build e2e

package conformance

import (
	"bytes"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/lib/fstree"
)

// toolbox is the root of every rebuilt image. It has the programs that the tests run in their pods.
var toolbox = testnode.System{
	"bind9-dnsutils", "busybox-static", "curl", "iproute2", "netcat-openbsd", "nginx", "procps", "socat",
}

const nginxConfig = `daemon off;
error_log stderr;
events {}
http {
  access_log /dev/stdout;
  server { listen 80; root /usr/share/nginx/html; }
}
`

// busyboxShell stands for upstream's ash. One test expects ash's own wording, and others that it passes on variables
// with names such as data-1. Debian's ash drops those, so bash takes over where there are any.
const busyboxShell = `#!/usr/bin/bash
mapfile -d '' variables </proc/$$/environ
for variable in "${variables[@]}"; do
  [[ $variable =~ ^[A-Za-z_][A-Za-z0-9_]*= ]] || exec -a "$0" /usr/bin/bash "$@"
done
exec -a "$0" /usr/bin/busybox "$@"
`

// recipe is an image: its layers above the toolbox, and how it starts.
type recipe struct {
	layers              []v1.Layer
	entrypoint, command []string
}

// recipes returns how to make each image that the tests start, by the last part of its repository's name.
func (s suite) recipes(t *testing.T) map[string]recipe {
	upstream := func(file string) string { return filepath.Join(s.source, "test/images", file) }
	agnhost := layerOf(t,
		fileFrom(t, "agnhost", 0o755, s.program("agnhost")), fstree.Symlink("agnhost-2", "agnhost"), fstree.Dir("uploads", 0o755),
		fileFrom(t, "localhost.crt", 0o644, upstream("agnhost/porter/localhost.crt")),
		fileFrom(t, "localhost.key", 0o644, upstream("agnhost/porter/localhost.key")),
		// A test of supplemental groups looks for this user and its group.
		extended(t, "etc/passwd", "user-defined-in-image:x:1000:1000::/:/bin/sh\n"),
		extended(t, "etc/group", "user-defined-in-image:x:1000:\ngroup-defined-in-image:x:50000:user-defined-in-image\n"))
	pictureServer := func(animal string, more ...fstree.Entry) recipe {
		site := layerOf(t, append(more, fileFrom(t, "data.json", 0o644, upstream(animal+"/html/data.json")),
			fileFrom(t, animal+".jpg", 0o644, upstream(animal+"/html/"+animal+".jpg")))...)
		return recipe{[]v1.Layer{agnhost, site}, []string{"/agnhost"}, []string{"test-webserver"}}
	}
	// The test of image volumes mounts kitten, and knows that it has by the name of upstream's base in this file.
	baseName := extended(t, "etc/os-release", "# In place of Alpine Linux\n")
	only := func(entries ...fstree.Entry) []v1.Layer { return []v1.Layer{layerOf(t, entries...)} }
	applets := s.applets(t, func(applet string) bool { return applet != "sh" })
	return map[string]recipe{
		"agnhost":           {[]v1.Layer{agnhost}, []string{"/agnhost"}, []string{"pause"}},
		"kitten":            pictureServer("kitten", baseName),
		"nautilus":          pictureServer("nautilus"),
		"glibc-dns-testing": {command: []string{"bash"}},
		"busybox": {
			layers:  only(append(applets, fstree.File("usr/bin/sh", 0o755, fstree.Text(busyboxShell)))...),
			command: []string{"sh"},
		},
		"nginx": {
			layers:  only(fstree.File("etc/nginx/nginx.conf", 0o644, fstree.Text(nginxConfig))),
			command: []string{"nginx"},
		},
		"nonewprivs": {
			layers:  only(fileFrom(t, "usr/local/bin/nnp", 0o4755, s.program("nonewprivs"))),
			command: []string{"nnp"},
		},
		"sample-apiserver": {
			layers:     only(fileFrom(t, "sample-apiserver", 0o755, s.program("sample-apiserver"))),
			entrypoint: []string{"/sample-apiserver"},
		},
	}
}

// images returns the images by the names under which the suite asks for them. Its etcd and pause are the
// release's own, which every node has.
func (s suite) images(t *testing.T) map[string]v1.Image {
	base, recipes := s.toolboxLayers(t), s.recipes(t)
	images := map[string]v1.Image{}
	for reference := range strings.FieldsSeq(s.run(t, s.program("e2e.test"), "--list-images")) {
		repository, _, _ := strings.Cut(reference, ":")
		if r, ok := recipes[path.Base(repository)]; ok && path.Dir(repository) == upstreamRegistry+"/e2e-test-images" {
			images[reference] = r.image(t, reference, base)
		}
	}
	return images
}

func (r recipe) image(t *testing.T, reference string, base []v1.Layer) v1.Image {
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: r.entrypoint, Cmd: r.command, Env: []string{"PATH=/usr/local/bin:/usr/bin:/usr/sbin"},
			// Tests that move a pod from one tag to another need the two to be different images.
			Labels: map[string]string{"org.opencontainers.image.ref.name": reference},
		},
	})
	must(t, err)
	image = mutate.ConfigMediaType(mutate.MediaType(image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err = mutate.AppendLayers(image, slices.Concat(base, r.layers)...)
	must(t, err)
	return image
}

// toolboxLayers returns Debian's files, and above them what makes up for not being Alpine, as upstream's images are.
func (s suite) toolboxLayers(t *testing.T) []v1.Layer {
	root := toolbox.Root(t)
	debian := s.run(t, "tar", "--create", "--directory", root, "--numeric-owner", "--sort=name",
		"--exclude=./dev/*", "--exclude=./usr/share/doc", "--exclude=./var/cache", "--exclude=./var/lib/apt", ".")
	missing := s.applets(t, func(applet string) bool {
		found, err := filepath.Glob(filepath.Join(root, "usr/*bin", applet))
		return err == nil && len(found) == 0
	})
	// Debian's other shells drop variables with a hyphen in their names, which tests set and print.
	shell := fstree.Symlink("usr/bin/sh", "bash")
	return []v1.Layer{static.NewLayer([]byte(debian), types.OCIUncompressedLayer), layerOf(t, append(missing, shell)...)}
}

// applets returns links to the wanted ones of busybox's programs. They go in /bin, where some tests name them.
func (s suite) applets(t *testing.T, wanted func(string) bool) (links []fstree.Entry) {
	for applet := range strings.FieldsSeq(s.run(t, filepath.Join(toolbox.Root(t), "usr/bin/busybox"), "--list")) {
		if applet != "busybox" && wanted(applet) {
			links = append(links, fstree.Symlink("usr/bin/"+applet, "busybox"))
		}
	}
	return links
}

// layerOf does not compress, since the layer only crosses a virtual cable.
func layerOf(t *testing.T, entries ...fstree.Entry) v1.Layer {
	tree, err := fstree.New(entries...)
	must(t, err)
	var archive bytes.Buffer
	must(t, fstree.WriteTar(&archive, tree.Entries(), time.Unix(0, 0)))
	return static.NewLayer(archive.Bytes(), types.OCIUncompressedLayer)
}

func fileFrom(t *testing.T, file string, mode int64, hostPath string) fstree.Entry {
	content, err := fstree.FromFile(hostPath)
	must(t, err)
	return fstree.File(file, mode, content)
}

// extended returns a file of the toolbox with more lines.
func extended(t *testing.T, file, lines string) fstree.Entry {
	text, err := os.ReadFile(filepath.Join(toolbox.Root(t), file))
	must(t, err)
	return fstree.File(file, 0o644, fstree.Text(string(text)+lines))
}
