// Package charttest makes small charts, and serves them and their images on loopback.
package charttest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Chart is a chart's name, version and other files.
type Chart struct {
	Name, Version string
	// More is added to Chart.yaml.
	More  string
	Files map[string]string
}

// Running returns a chart with one pod for each image.
func Running(name, version string, images ...string) Chart {
	c := Chart{Name: name, Version: version, Files: map[string]string{}}
	for i, img := range images {
		c.Files[fmt.Sprintf("templates/pod%d.yaml", i)] = Pod(fmt.Sprint(name, i), img)
	}
	return c
}

// Pod returns the manifest of a pod with one container.
func Pod(name, image string) string {
	return "apiVersion: v1\nkind: Pod\nmetadata: {name: " + name + "}\nspec:\n  containers:\n  - name: main\n    image: " + image + "\n"
}

func (c Chart) files() map[string]string {
	files := map[string]string{"Chart.yaml": fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n%s\n", c.Name, c.Version, c.More)}
	maps.Copy(files, c.Files)
	return files
}

// Write puts the chart in a folder.
func (c Chart) Write(t testing.TB, dir string) {
	t.Helper()
	for file, text := range c.files() {
		path := filepath.Join(dir, file)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// Archive returns the chart as a .tgz.
func (c Chart) Archive() []byte {
	var archive bytes.Buffer
	compressor := gzip.NewWriter(&archive)
	w, files := tar.NewWriter(compressor), c.files()
	for _, file := range slices.Sorted(maps.Keys(files)) {
		must(0, w.WriteHeader(&tar.Header{Name: c.Name + "/" + file, Mode: 0o644, Size: int64(len(files[file]))}))
		must(w.Write([]byte(files[file])))
	}
	must(0, w.Close())
	must(0, compressor.Close())
	return archive.Bytes()
}

// Push stores the chart in a registry, as `helm push` to oci://PLACE does.
func (c Chart) Push(place string) v1.Hash {
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), "application/vnd.cncf.helm.config.v1+json")
	artifact := must(mutate.AppendLayers(base, static.NewLayer(c.Archive(), "application/vnd.cncf.helm.chart.content.v1.tar+gzip")))
	must(0, remote.Write(must(name.NewTag(place+"/"+c.Name+":"+strings.ReplaceAll(c.Version, "+", "_"))), artifact))
	return must(artifact.Digest())
}

// PushImage stores an index with a new random image for each architecture, and returns its digest.
func PushImage(reference string, archs ...string) string {
	var index v1.ImageIndex = empty.Index
	for _, arch := range archs {
		img := must(random.Image(256, 1))
		config := must(img.ConfigFile()).DeepCopy()
		config.OS, config.Architecture = "linux", arch
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: must(mutate.ConfigFile(img, config)), Descriptor: v1.Descriptor{Platform: config.Platform()},
		})
	}
	must(0, remote.WriteIndex(must(name.NewTag(reference)), index))
	return must(index.Digest()).String()
}

// Repository is a chart repository.
type Repository struct {
	*httptest.Server
	mu     sync.Mutex
	charts map[string]Chart
}

// NewRepository serves these charts.
func NewRepository(t testing.TB, charts ...Chart) *Repository {
	r := &Repository{charts: map[string]Chart{}}
	r.Add(charts...)
	r.Server = httptest.NewServer(r)
	t.Cleanup(r.Close)
	return r
}

// Add adds charts, or replaces those of the same name and version.
func (r *Repository) Add(charts ...Chart) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range charts {
		r.charts["files/"+c.Name+"-"+c.Version+".tgz"] = c
	}
}

func (r *Repository) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c, ok := r.charts[request.URL.Path[1:]]; ok {
		_, _ = w.Write(c.Archive())
		return
	} else if request.URL.Path != "/index.yaml" {
		http.NotFound(w, request)
		return
	}
	entries := map[string]string{}
	for file, c := range r.charts {
		entries[c.Name] += fmt.Sprintf("  - {version: %s, urls: [%s], digest: '%x'}\n", c.Version, file, sha256.Sum256(c.Archive()))
	}
	fmt.Fprintln(w, "apiVersion: v1\nentries:")
	for chart, versions := range entries {
		fmt.Fprintf(w, "  %s:\n%s", chart, versions)
	}
}
