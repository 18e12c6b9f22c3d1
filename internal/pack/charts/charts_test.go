package charts_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/cache"
	"hyperpack/internal/pack/charts"
	"hyperpack/internal/pack/spec"
	"hyperpack/internal/testkit/charttest"
	"hyperpack/internal/testkit/registrytest"
)

// project packs charts as successive builds do: each with the pins of the last.
type project struct {
	t             *testing.T
	dir, cacheDir string
	pins          []charts.Pin
	offline       bool
	kubernetes    string
}

func newProject(t *testing.T) *project {
	t.Parallel()
	return &project{t: t, dir: t.TempDir(), cacheDir: t.TempDir()}
}

func (p *project) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *project) path(name string) string { return filepath.Join(p.dir, name) }

func (p *project) write(name, text string) {
	p.t.Helper()
	p.must(os.MkdirAll(filepath.Dir(p.path(name)), 0o755))
	p.must(os.WriteFile(p.path(name), []byte(text), 0o644))
}

// try packs a chart named shop that has these further keys.
func (p *project) try(keys string) (*charts.Packed, error) {
	p.t.Helper()
	s, err := spec.Parse([]byte("charts: [{name: shop, "+keys+"}]"), p.dir)
	p.must(err)
	if p.kubernetes != "" {
		s.Kubernetes = p.kubernetes
	}
	store, err := cache.Open(p.cacheDir)
	p.must(err)
	defer store.Close()
	packer := &charts.Packer{Spec: s, Cache: store, Progress: progress.Silent{}, Locked: p.pins, Offline: p.offline}
	packed, err := packer.Pack(p.t.Context(), s.Charts[0])
	if err == nil {
		p.pins = packer.Pins()
	}
	return packed, err
}

func (p *project) pack(keys string) *charts.Packed {
	p.t.Helper()
	packed, err := p.try(keys)
	p.must(err)
	return packed
}

func (p *project) wantRefusal(keys, want string) {
	p.t.Helper()
	if _, err := p.try(keys); err == nil || !strings.Contains(err.Error(), want) {
		p.t.Errorf("{%s}: got %v, want an error with %q", keys, err, want)
	}
}

func (p *project) wantEqual(what string, got, want any) {
	p.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		p.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func images(packed *charts.Packed) string {
	var written []string
	for _, use := range packed.Uses {
		written = append(written, use.Written)
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(written))), " ")
}

func TestAFolderGivesTheSameBytesAnywhere(t *testing.T) {
	p := newProject(t)
	c := charttest.Running("shop", "1.0.0", "a:1")
	c.Files[".helmignore"] = "*.bak\n"
	c.Write(t, p.path("one"))
	c.Files["notes.bak"], c.Files[".git/HEAD"], c.Files["templates/._pod0.yaml"], c.Files[".DS_Store"] = "a", "b", "c", "d"
	c.Write(t, p.path("two"))
	p.must(os.Chmod(p.path("two/Chart.yaml"), 0o755))
	p.must(os.Chtimes(p.path("two/Chart.yaml"), time.Unix(1, 0), time.Unix(1, 0)))
	if !bytes.Equal(p.pack("chart: one").Archive, p.pack("chart: two").Archive) {
		t.Error("the archives differ")
	}
}

func TestAnArchiveIsKeptAsItIsAndPinned(t *testing.T) {
	p := newProject(t)
	archive := charttest.Running("shop", "1.0.0", "a:1").Archive()
	p.write("shop.tgz", string(archive))
	p.wantEqual("the archive", p.pack("chart: shop.tgz").Archive, archive)
	p.write("shop.tgz", string(charttest.Running("shop", "1.0.0", "a:2").Archive()))
	p.wantRefusal("chart: shop.tgz", "run `hyperpack lock`")
	p.write("shop.tgz", string(charttest.Running("shop", "1.0.1", "a:2").Archive()))
	p.wantEqual("the next version's images", images(p.pack("chart: shop.tgz")), "a:2")
}

func TestRemoteChartsArePinnedAndWorkOffline(t *testing.T) {
	for _, kind := range []string{"registry", "repository"} {
		t.Run(kind, func(t *testing.T) {
			p := newProject(t)
			repository, registry := charttest.NewRepository(t), registrytest.New(t)
			source := "chart: shop, repository: " + repository.URL + "/"
			if kind == "registry" {
				source = "chart: oci://" + registry.Host + "/charts/shop"
			}
			publish := func(version, image string) {
				repository.Add(charttest.Running("shop", version, image))
				charttest.Running("shop", version, image).Push(registry.Host + "/charts")
			}
			for _, version := range []string{"1.9.0", "1.10.0+b1", "2.0.0", "3.0.0-rc.1"} {
				publish(version, "a:1")
			}
			for wanted, want := range map[string]string{"": "2.0.0", "1.9.0": "1.9.0", "1.10.0+b1": "1.10.0+b1", "3.0.0-rc.1": "3.0.0-rc.1"} {
				p.wantEqual("the version for "+wanted, p.pack(source+", version: '"+wanted+"'").Version, want)
			}
			p.wantRefusal(source+", version: ^4", "the newest is 3.0.0-rc.1")
			source += ", version: ^1"
			first := p.pack(source)
			p.wantEqual("the highest in the range", first.Version, "1.10.0+b1")

			publish("1.11.0", "a:2")
			p.cacheDir = t.TempDir()
			p.wantEqual("with the lock and a cold cache", p.pack(source).SHA256, first.SHA256)
			p.offline = true
			p.wantEqual("offline", p.pack(source).SHA256, first.SHA256)
			p.cacheDir = t.TempDir()
			p.wantRefusal(source, "build once without --offline")

			p.offline = false
			publish("1.10.0+b1", "a:replaced")
			if kind == "registry" {
				p.wantEqual("after the tag moved", p.pack(source).SHA256, first.SHA256)
			} else {
				p.wantRefusal(source, "no longer the archive that the lock pins")
			}
			p.pins = nil
			p.wantEqual("without the lock", p.pack(source).Version, "1.11.0")
		})
	}
}

func TestAReferenceMayHoldItsVersionOrDigest(t *testing.T) {
	p := newProject(t)
	host := registrytest.New(t).Host
	digest := charttest.Running("shop", "1.0.0").Push(host)
	charttest.Running("shop", "2.0.0").Push(host)
	for _, keys := range []string{"chart: 'oci://%/shop:1.0.0'", "chart: 'oci://%/shop@" + digest.String() + "'", "chart: shop, repository: 'oci://%', version: 1.0.0"} {
		p.wantEqual(keys, p.pack(strings.Replace(keys, "%", host, 1)).Version, "1.0.0")
	}
	charttest.PushImage(host+"/image:1.0.0", "amd64")
	p.wantRefusal("chart: 'oci://"+host+"/image:1.0.0'", "not a Helm chart")
}

func TestDependenciesComeAlong(t *testing.T) {
	p := newProject(t)
	host := registrytest.New(t).Host
	charttest.Running("cache", "2.0.0", "cache:2").Push(host)
	repository := charttest.NewRepository(t, charttest.Running("db", "1.0.0", "db:1"), charttest.Running("db", "1.1.0", "db:2"),
		charttest.Running("spare", "1.0.0", "spare:1"))
	common := charttest.Running("common", "0.1.0")
	common.More = "dependencies: [{name: cache, version: 2.x, repository: 'oci://" + host + "'}]"
	common.Write(t, p.path("common"))
	charttest.Running("vendored", "3.0.0", "vendored:3").Write(t, p.path("shop/charts/vendored"))
	charttest.Chart{Name: "shop", Version: "1.0.0", More: `dependencies:
- {name: db, version: ^1, repository: "` + repository.URL + `", alias: orders}
- {name: spare, version: 1.0.0, repository: "` + repository.URL + `", condition: extra}
- {name: common, version: 0.1.0, repository: "file://../common"}
- {name: vendored, version: 3.0.0}`, Files: map[string]string{
		"values.yaml": "extra: false", "Chart.lock": "dependencies: [{name: db, version: 1.0.0, repository: '" + repository.URL + "'}]",
	}}.Write(t, p.path("shop"))

	packed := p.pack("chart: shop")
	p.wantEqual("images", images(packed), "cache:2 db:1 vendored:3")
	p.wantEqual("dependencies", packed.Dependencies, []releaseinfo.ChartDependency{
		{Chart: "cache", Version: "2.0.0"}, {Chart: "common", Version: "0.1.0"}, {Chart: "db", Version: "1.0.0"},
		{Chart: "spare", Version: "1.0.0"}, {Chart: "vendored", Version: "3.0.0"},
	})
	p.wantEqual("pins", len(p.pins), 3)
	p.offline = true
	p.write("on.yaml", "extra: true")
	again := p.pack("chart: shop, exampleValues: [on.yaml]")
	p.wantEqual("offline, and with an example", []string{again.SHA256, again.ValuesSHA256, images(again)},
		[]string{packed.SHA256, packed.ValuesSHA256, "cache:2 db:1 spare:1 vendored:3"})
}

func TestChartsThatCannotBePacked(t *testing.T) {
	p := newProject(t)
	depends := func(repository string) string {
		return "dependencies: [{name: shop, version: 1.0.0, repository: '" + repository + "'}]"
	}
	for want, c := range map[string]charttest.Chart{
		"library chart":              {More: "type: library"},
		"needs Kubernetes <1.30":     {More: "kubeVersion: <1.30"},
		"does not depend on itself":  {More: depends("file://.")},
		"write the repository's URL": {More: depends("@stable")},
		"not in the chart's charts/": {More: depends("")},
		"holds credentials":          {More: depends("https://me:secret@127.0.0.1")},
		"delete that copy":           {More: depends("file://."), Files: map[string]string{"charts/shop/Chart.yaml": "{name: shop, version: 0.9.0}"}},
		"templates/a.yaml:1":         {Files: map[string]string{"templates/a.yaml": "{{ nonsense }}"}},
		"Kubernetes objects":         {Files: map[string]string{"templates/a.yaml": "a: b: c"}},
		"schema.json of shop is":     {Files: map[string]string{"values.schema.json": "{"}},
	} {
		c.Name, c.Version = "shop", "1.0.0"
		dir := t.TempDir()
		c.Write(t, dir)
		p.wantRefusal("chart: "+dir, want)
	}
	charttest.Running("shop", "1.0.0").Write(t, p.path("shop"))
	p.write("list.yaml", "- a")
	p.write("latin1.yaml", "password: caf\xe9")
	p.write("tab.yaml", "a:\n\tb: c")
	p.write("shop.tgz", string(charttest.Chart{Name: "shop", Version: "1.0.0", More: depends("file://" + p.path("shop"))}.Archive()))
	for keys, want := range map[string]string{
		"chart: traefik": "needs `repository: URL`", "chart: .": "holds the spec", "chart: list.yaml": "not a chart's archive",
		"chart: shop, values: [no.yaml]": "relative to the spec", "chart: shop, values: [list.yaml]": "list.yaml should hold keys",
		"chart: shop, values: [latin1.yaml]": "save it as UTF-8", "chart: shop, values: [tab.yaml]": "line 2 is indented with a tab",
		"chart: shop.tgz": "not in the chart's charts/",
	} {
		p.wantRefusal(keys, want)
	}
}

func TestAFileThatTheNodesHelmWouldRefuse(t *testing.T) {
	p := newProject(t)
	db := charttest.Chart{Name: "db", Version: "1.0.0", Files: map[string]string{"data": strings.Repeat("a", 5<<20+1)}}
	p.writeChart(map[string]string{"fits": strings.Repeat("a", 5<<20)})
	p.kubernetes = "v1.36.3"
	p.pack("chart: shop")
	p.write("shop/charts/db-1.0.0.tgz", string(db.Archive()))
	p.wantRefusal("chart: shop", "shop/charts/db/data is larger than 5 MiB")
	p.write("db.tgz", string(db.Archive()))
	p.kubernetes = "v1.35.4"
	p.wantRefusal("chart: db.tgz", "db/data is larger than 5 MiB")
	p.kubernetes = "v1.37.3"
	p.pack("chart: shop")
}
