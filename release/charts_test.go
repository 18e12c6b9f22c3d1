package release_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/klauspost/compress/zstd"
	spdxjson "github.com/spdx/tools-golang/json"
	"github.com/spdx/tools-golang/spdxlib"

	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/chartimages"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/provenance"
	"hyperpack/internal/pack/sbom"
	"hyperpack/internal/testkit/charttest"
	"hyperpack/internal/testkit/registrytest"
	"hyperpack/internal/testkit/releasetest"
	"hyperpack/internal/testkit/verifytest"
	"hyperpack/internal/tools/diff"
	"hyperpack/internal/tools/push"
	"hyperpack/internal/tools/registry"
	"hyperpack/internal/tools/verify"
	"hyperpack/release"
)

// chartNotes collects what a build tells its user.
type chartNotes struct {
	progress.Silent
	mu   sync.Mutex
	text string
}

func (n *chartNotes) Notef(format string, args ...any) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.text += fmt.Sprintf(format+"\n", args...)
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func TestChartsTravelWithTheirImages(t *testing.T) {
	t.Parallel()
	server := registrytest.New(t)
	host := server.Host
	for _, tag := range []string{"/web:1", "/helper:latest", "/listed:1", "/db:1"} {
		charttest.PushImage(host+tag, arch)
	}
	pinned := host + "/web@" + charttest.PushImage(host+"/web:2", arch)
	charttest.Running("db", "1.0.0", host+"/db:1", host+"/web:1").Push(host + "/charts")
	shop := charttest.Running("shop", "2.1.0", host+"/web:1", strings.Replace(pinned, "@", ":1@", 1), "example.test/supplied:1",
		"registry.k8s.io/hyperkube:v1.37.3", "registry.k8s.io/pause:3.10.2", "auto")
	shop.Files["templates/settings.yaml"] = "kind: ConfigMap\nmetadata: {name: settings}\ndata:\n" +
		"  helperImage: " + host + "/helper:latest\n  other: " + host + "/absent:v1.0\n  key: {{ randAlphaNum 20 }}\n"
	shop.Files["templates/test.yaml"] = strings.Replace(charttest.Pod("test", host+"/helper"), "}", ", annotations: {helm.sh/hook: test}}", 1)
	p := releasetest.New(t, `
extraImages: [{from: "`+host+`/db:1", name: "example.test/supplied:1"}]
charts:
  - {name: db, chart: "oci://`+host+`/charts/db", version: 1.0.0}
  - {name: shop, chart: shop, namespace: web, values: [shop.yaml], images: ["`+host+`/listed:1"], skipImages: [auto]}`)
	shop.Write(t, p.Path("shop"))
	p.WriteFile("shop.yaml", []byte("password: hunter2\n"))
	notes := &chartNotes{}
	p.Options.Progress = notes
	dist := p.Build()
	built := checkSums(t, dist)
	c := built.Charts[1]
	wantEqual(t, "the charts", []string{built.Charts[0].Source, c.Name, c.Namespace, c.Version, c.Source},
		[]string{"oci://" + host + "/charts/db", "shop", "web", "2.1.0", ""})
	wantEqual(t, "shop's images", c.Images, []string{
		host + "/helper:latest", host + "/listed:1", host + "/web:1", pinned, "example.test/supplied:1",
		"registry.k8s.io/hyperkube:v1.37.3", "registry.k8s.io/pause:3.10.2",
	})
	wantEqual(t, "extra images", len(built.Platforms[0].ExtraImages), 6)
	for _, used := range c.Images {
		if _, ok := chartimages.Lookup(&built.Platforms[0], used); !ok {
			t.Errorf("a node would not find %s", used)
		}
	}
	wantParts(t, notes.text, "ConfigMap settings names "+host+"/absent:v1.0, which looks like an image and is not carried",
		"ConfigMap settings names "+host+"/helper:latest with the tag latest")
	wantEqual(t, "warnings", strings.Count(notes.text, "warning: chart"), 2)

	t.Run("only the node's private file has the values", func(t *testing.T) {
		plain, err := zstd.NewReader(bytes.NewReader(readFile(t, dist, artefact.Bundle(arch))))
		must(t, err)
		defer plain.Close()
		files := untar(t, plain)
		wantEqual(t, "the values", string(files[installtree.DataDir+"/"+c.ValuesName()].data), "password: hunter2\n")
		wantEqual(t, "the archive", files[installtree.DataDir+"/"+c.ArchiveName()].data, readFile(t, dist, c.Path()))
		wantEqual(t, "their mode", installtree.Mode(built, installtree.DataDir+"/"+c.ValuesName()), os.FileMode(0o600))
		for _, file := range []string{"dist/" + releaseinfo.FileName, "hyperpack.lock"} {
			if text := string(readFile(t, p.Dir, file)); strings.Contains(text, "hunter2") || strings.Contains(text, p.Dir) {
				t.Errorf("%s holds a value, or a path of this machine", file)
			}
		}
	})
	t.Run("the SBOM and the provenance", func(t *testing.T) {
		document, err := spdxjson.Read(bytes.NewReader(readFile(t, dist, sbom.ChartPath("shop", arch))))
		must(t, err)
		must(t, spdxlib.ValidateDocument(document))
		wantEqual(t, "packages", len(document.Packages), 1+len(c.Images))
		envelope, err := provenance.Open(readFile(t, dist, artefact.Provenance))
		must(t, err)
		wantParts(t, string(envelope.Payload), `"name":"chart shop","digest":{"sha256":"`+c.SHA256, `"uri":"oci://`+host+"/charts/db", "image "+pinned)
	})
	t.Run("verify", func(t *testing.T) { verifyCharts(t, dist) })
	t.Run("push", func(t *testing.T) { pushCharts(t, dist, built) })
	t.Run("the lock holds, also offline", func(t *testing.T) {
		want := snapshot(t, dist)
		charttest.PushImage(host+"/web:1", arch)
		charttest.PushImage(host+"/absent:v1.0", arch)
		p.Options.OutDir, p.Options.CacheDir = p.Path("again"), p.Path("cold")
		wantEqual(t, "a build with a cold cache", snapshot(t, p.Build()), want)
		server.SetFault(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
			t.Errorf("an offline build asked for %s", r.URL)
			return false
		})
		defer server.SetFault(nil)
		p.Options.OutDir, p.Options.Offline = p.Path("offline"), true
		wantEqual(t, "an offline build", snapshot(t, p.Build()), want)
	})
	t.Run("diff", func(t *testing.T) {
		shop.Version, shop.Files["templates/pod0.yaml"] = "2.2.0", charttest.Pod("p", host+"/web:2")
		shop.Write(t, p.Path("shop"))
		p.WriteFile("shop.yaml", []byte("password: hunter3\n"))
		p.Options.OutDir, p.Options.Offline = p.Path("next"), false
		report, err := diff.Compare(dist, p.Build("bundle"))
		must(t, err)
		var changed []string
		for _, change := range report.Charts {
			changed = append(changed, change.Name)
		}
		wantEqual(t, "changes", changed, []string{"shop", "shop: image " + host + "/web:1", "shop: image " + host + "/web:2", "shop: values"})
		wantEqual(t, "changed images", len(report.Images), 1)
	})
}

func verifyCharts(t *testing.T, dist string) {
	problems := func(dir string) string {
		report, err := verify.Release(t.Context(), verify.Options{Dir: dir, ScratchDir: t.TempDir(), Progress: progress.Silent{}})
		must(t, err)
		return fmt.Sprint(report.Problems, report.Notes)
	}
	wantEqual(t, "a good release's problems and notes", problems(dist), "[] []")
	damaged := verifytest.NewCopy(t, dist)
	damaged.Take(dist, "charts/db.tgz", "charts/shop.tgz")
	damaged.Take(dist, sbom.ChartPath("db", arch), sbom.ChartPath("shop", arch))
	damaged.Reseal(func(r *releaseinfo.Release) {
		r.Charts[0].Version, r.Charts[0].ValuesSHA256 = "9.0.0", r.Charts[1].ValuesSHA256
		r.Charts[0].Images = append(r.Charts[0].Images, "example.test/lost:1")
	})
	wantParts(t, problems(damaged.Dir), "charts/shop.tgz: it is not the chart", "it holds db 1.0.0", "not the values",
		"example.test/lost:1, which the release lacks", "describes another chart")
}

func pushCharts(t *testing.T, dist string, built *releaseinfo.Release) {
	client, err := registry.New(registry.Options{})
	must(t, err)
	options := push.Options{Dir: dist, Release: built, Registry: registrytest.New(t).Host + "/acme", Client: client, Progress: progress.Silent{}}
	result, err := push.Push(t.Context(), options)
	must(t, err)
	wantParts(t, fmt.Sprint(result.Tags, result.Referrers), "/acme/web:1 ", "/acme/charts/db:1.0.0 ", sbom.ChartPath("shop", arch))
	tag, err := name.NewTag(options.Registry + "/charts/shop:2.1.0")
	must(t, err)
	pushed, err := remote.Image(tag)
	must(t, err)
	config, err := pushed.RawConfigFile()
	must(t, err)
	var about struct{ Name, Version string }
	must(t, json.Unmarshal(config, &about))
	wantEqual(t, "the config", about.Name+" "+about.Version, "shop 2.1.0")
	layers, err := pushed.Layers()
	must(t, err)
	blob, err := layers[0].Compressed()
	must(t, err)
	defer blob.Close()
	archive, err := io.ReadAll(blob)
	must(t, err)
	wantEqual(t, "the pushed archive", archive, readFile(t, dist, "charts/shop.tgz"))
	result, err = push.Push(t.Context(), options)
	must(t, err)
	wantEqual(t, "uploads of a second push", result.Uploaded, 0)
}

func TestAContainersImageThatCannotBeCarriedStopsTheBuild(t *testing.T) {
	t.Parallel()
	host := registrytest.New(t).Host
	charttest.PushImage(host+"/narrow:1", "amd64")
	p := releasetest.New(t, "registry: "+host+"\nplatforms: [linux/amd64, linux/arm64]\ncharts: [{name: shop, chart: shop, images: ['"+host+"/listed:1']}]")
	charttest.Running("shop", "1.0.0", host+"/absent:1", host+"/narrow:1", "UPPER/Case:1", host+"/hyperkube:v1.0.0").Write(t, p.Path("shop"))
	_, err := p.Try()
	wantError(t, err, "Pod shop0 uses the image "+host+"/absent:1, which cannot be carried", "under extraImages", "linux/arm64",
		`"UPPER/Case:1", which is not a valid name`, "own image is "+host+"/hyperkube:v1.37.3", host+"/listed:1")
}

func TestALayoutSuppliesAnImageByItsDigest(t *testing.T) {
	t.Parallel()
	host := registrytest.New(t).Host
	digest := charttest.PushImage(host+"/web:1", arch)
	p := releasetest.New(t, "extraImages: [{from: 'oci:web', name: '"+host+"/local:1'}]\ncharts: [{name: shop, chart: shop}]")
	tag, err := name.NewTag(host + "/web:1")
	must(t, err)
	index, err := remote.Index(tag)
	must(t, err)
	_, err = layout.Write(p.Path("web"), empty.Index)
	must(t, err)
	must(t, layout.Path(p.Path("web")).AppendIndex(index))
	charttest.Running("shop", "1.0.0", host+"/local@"+digest).Write(t, p.Path("shop"))
	extras := checkSums(t, p.Build("bundle")).Platforms[0].ExtraImages
	if len(extras) != 1 || !slices.Contains(extras[0].ByDigest, host+"/local@"+digest) {
		t.Errorf("got %+v", extras)
	}
}

func TestLockTriesAgainWhatLookedLikeAnImage(t *testing.T) {
	host := registrytest.New(t).Host
	p := releasetest.New(t, "charts: [{name: shop, chart: shop}]")
	charttest.Chart{Name: "shop", Version: "1.0.0", Files: map[string]string{
		"templates/a.yaml": "{kind: ConfigMap, data: {image: '" + host + "/late:1'}}",
	}}.Write(t, p.Path("shop"))
	wantEqual(t, "images", len(checkSums(t, p.Build("charts")).Charts[0].Images), 0)
	charttest.PushImage(host+"/late:1", arch)
	// With no go command, the lock's Go is left alone.
	t.Setenv("PATH", "")
	_, err := release.Lock(t.Context(), p.Options.Inputs, false)
	must(t, err)
	wantEqual(t, "images", checkSums(t, p.Build("charts")).Charts[0].Images, []string{host + "/late:1"})
}
