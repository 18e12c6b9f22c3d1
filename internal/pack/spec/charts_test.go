package spec

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
)

func TestOnlyChartsOrTheListBringHelm(t *testing.T) {
	const charts = "charts: [{name: shop, chart: shop}]\n"
	for text, want := range map[string]bool{
		"": false, "charts: []": false, "components:": false, "programs: [{name: a, package: example.com/a}]\nsuffix: a": false,
		charts: true, charts + "components: [kubelet]": true, "components: [Helm]": true,
		charts + "kubernetes: v1.35.4": true, charts + "kubernetes: v1.36.3": true,
	} {
		if s := parse(t, text); s.Has(component.Helm) != want || slices.Contains(s.Changes.Bundled, component.Helm) != want {
			t.Errorf("%q has %v", text, s.ComponentNames())
		}
	}
	if s := parse(t, charts+"suffix: a\nprograms: [{name: helm, package: example.com/helm}]"); !s.Row(component.Helm).Program {
		t.Error("a program does not replace Helm")
	}
	if err := parse(t, charts).Adopt([]string{component.Kubelet}); err == nil || !strings.Contains(err.Error(), "no Helm") {
		t.Errorf("programs without Helm got %v", err)
	}
}

func TestChartsAndTheProduct(t *testing.T) {
	s := parse(t, `
product: {name: acme-shop, version: 2.10}
trust: [release.pub]
files: {/etc/kubernetes/audit.yaml: audit.yaml}
kubeEnv: {A: 010, B: [x, y], C: }
charts:
  - {name: proxy, chart: proxy, repository: "https://example.com/charts/", version: 1.10}
  - {name: shop, chart: charts/shop, namespace: web, values: [a.yaml], images: ["job:2"]}`)
	got := []any{s.Product, s.Trust, s.Files, s.KubeEnv, s.Charts}
	want := []any{
		&releaseinfo.Product{Name: "acme-shop", Version: "2.10"}, []string{"release.pub"},
		map[string]string{"/etc/kubernetes/audit.yaml": "audit.yaml"}, map[string]string{"A": "010", "B": `["x","y"]`, "C": ""},
		[]Chart{
			{Name: "proxy", Namespace: "proxy", Chart: "proxy", Repository: "https://example.com/charts", Version: "1.10"},
			{Name: "shop", Namespace: "web", Chart: "charts/shop", Values: []string{"a.yaml"}, Images: []string{"docker.io/library/job:2"}},
		},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestWrongChartsAndProducts(t *testing.T) {
	for text, want := range map[string]string{
		"charts: [{name: a}]":                                                 "needs a name and a source",
		"charts: [{name: ../a, chart: a}]":                                    "chart name",
		"charts: [{name: a, chart: a, namespace: A}]":                         "namespace",
		"charts: [{name: a, chart: a}, {name: a, chart: b}]":                  "another chart",
		"charts: [{name: a, chart: a, version: 1.0.0}]":                       "remove version",
		"charts: [{name: a, chart: 'https://example.com/a.tgz'}]":             "repository: URL",
		"charts: [{name: a, chart: 'oci://a'}]":                               "not a reference",
		"charts: [{name: a, chart: 'oci://example.com/a:1.0.0', version: 2}]": "twice",
		"charts: [{name: a, chart: x/a, repository: 'https://example.com'}]":  "a name in that repository",
		"charts: [{name: a, chart: a, repository: 'https://u:p@a.test'}]":     "holds credentials",
		"charts: [{name: a, chart: a, images: [a], skipImages: [a]}]":         "in both",
		"charts: [{name: a, chart: a, images: ['A B']}]":                      "not an image name",
		"product: {name: a}":                                                  "version",
		"files: {/etc/passwd: a}":                                             "below /etc/kubernetes",
		"files: {/etc/kubernetes/a: }":                                        "needs the file",
		"trust: ['']":                                                         "public key",
	} {
		if _, err := Parse([]byte(text), "."); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "line 1: ") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
