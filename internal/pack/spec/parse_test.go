package spec

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"hyperpack/internal/model/minor"
)

const full = `kubernetes: v1.36.3
suffix: acme.1
revision: 2
registry: example.test:5000/k8s
platforms: [linux/arm64, linux/amd64]
components: [proxy, kubelet]
images:
  kube-proxy: {base: scratch, logFile: /var/log/proxy.log}
extraImages: [alpine:3]
compression: zstd
args:
  kube-proxy:
    - --v=2
`

func parse(t *testing.T, text string) *Spec {
	t.Helper()
	s, err := Parse([]byte(text), ".")
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestFullSpec(t *testing.T) {
	s := parse(t, full)
	got := []any{s.Version(), s.Tag(), s.Archs, s.ComponentNames(), s.Images(), s.OnDebian("kube-proxy"), s.OnDebian("hyperkube"), s.Args, s.LogFiles, s.Zstd}
	want := []any{
		"v1.36.3+acme.1", "v1.36.3_acme.1-r2", []string{"amd64", "arm64"}, []string{"kube-proxy", "kubelet"},
		[]string{"kube-proxy", "hyperkube", "pause"}, false, true,
		map[string][]string{"kube-proxy": {"--v=2"}}, map[string]string{"kube-proxy": "/var/log/proxy.log"}, true,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestSpecsAsPeopleSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(full)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"CRLF":        strings.ReplaceAll(full, "\n", "\r\n"),
		"BOM":         "\ufeff" + full,
		"UTF-16":      utf16,
		"blank lines": "\n" + strings.ReplaceAll(full, "\n", "  \n\n"),
		"markers":     "---\n" + full + "---\n",
		"empty keys":  full + "base:\naddons:\n",
		"spellings": strings.NewReplacer("v1.36.3", "1.36.3", "revision: 2", `revision: "2"`, "zstd", "Zstd", "/k8s", "/k8s/",
			"[proxy, kubelet]", "[Kubelet, kube-proxy, proxy]", "kube-proxy:", "proxy:", "linux/arm64", "Linux/ARM64").Replace(full),
	} {
		if !reflect.DeepEqual(parse(t, text), parse(t, full)) {
			t.Errorf("%s: the spec came out differently", name)
		}
	}
}

func TestErrorsNameTheLineAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"\nkubernets: v1.37.2":                     `line 2: unknown key "kubernets"; did you mean "kubernetes"?`,
		"Suffix: a":                                `did you mean "suffix"?`,
		"base:\n  package: [a]":                    `line 2: unknown key "package"; did you mean "packages"?`,
		"suffix: a\n\nsuffix: b":                   `line 3: duplicate key "suffix", first given on line 1`,
		"args:\n  proxy: []\n  kube-proxy: []":     `line 3: duplicate key "kube-proxy"`,
		"components:\n- proxy\n- kublet":           `line 3: unknown component "kublet"; did you mean "kubelet"?`,
		"components: []":                           "at least one component",
		"components: proxy":                        "expected a list",
		"kubernetes: 1.37":                         "not a full version",
		"kubernetes: v1.37.2+x":                    "goes in suffix",
		"kubernetes: v1.34.9":                      "builds v1.35 to v1.38",
		"kubernetes: v2.37.0":                      "not supported",
		"suffix: a_b":                              `suffix "a_b" is invalid`,
		"suffix: a -X b=c":                         "is invalid",
		"suffix: " + strings.Repeat("a", 130):      "a tag may have 128",
		"revision: 0":                              "from 1 up",
		"registry: https://example.test":           "no https://",
		"registry: Example.test":                   "lower case",
		"registry: acme":                           "is invalid",
		"platforms: [windows/amd64]":               "use one of: linux/amd64",
		"images: {kubelet: {base: scratch}}":       `unknown image "kubelet"`,
		"images: {etcd: {base: 'oci:'}}":           "needs a path",
		"images: {etcd: {base: 'A B'}}":            "is not scratch",
		"images: {etcd: {logFile: /var/log/../x}}": "under /var/log",
		"images: {etcd: {base: scrach}}":           "is not scratch",
		"extraImages: [app.tar]":                   "docker-archive:FILE",
		"extraImages: ['oci-archive:app']":         "docker-archive:FILE",
		"extraImages: ['oci:app:v1']":              "has a tag after its path",
		"extraImages: [scratch]":                   "comes from a registry",
		"addons: {../x: y}":                        "add-on name",
		"addons: {x: missing.yaml}":                "missing.yaml",
		"addons: {x: /dev/zero}":                   "larger than the limit",
		"compression: xz":                          "gzip or zstd",
		"components: [etcd]\nargs: {proxy: [-v]}":  "which components leaves out",
		"format: 2":                                "newer hyperpack",
		"suffix: a\n---\nsuffix: b":                "line 3: a second YAML document",
		"base:\n\tsuite: x":                        "line 2 is indented with a tab",
		"suffix: a\nrevision:\u00a02\nregistry: b": "line 2 has a no-break space",
		"```yaml\nsuffix: a\n```":                  "line 1 is a Markdown fence",
		"args: &a {proxy: *a}":                     "expected a list",
		strings.Repeat("[", 20000):                 "not valid YAML",
	} {
		if _, err := Parse([]byte(text), t.TempDir()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestAddonsAreTheSameHoweverSaved(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "a.yaml"), []byte("\ufeffkind: Pod\r\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	if s, err := Parse([]byte("addons: {a: a.yaml}"), dir); err != nil || s.Addons[0].Manifest != "kind: Pod\n" {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestTemplateIsTheDefaultAndItsExamplesWork(t *testing.T) {
	if !reflect.DeepEqual(parse(t, Template), parse(t, "kubernetes: "+minor.Default)) {
		t.Error("the template is not the default spec")
	}
	uncommented := regexp.MustCompile(`(?m)^#([a-z]|  )`).ReplaceAllString(Template, "$1")
	if got := parse(t, uncommented).Tag(); got != minor.Default+"_acme.1-r2" {
		t.Errorf("with every example on, the tag is %s", got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(full)
	f.Add(Template)
	f.Add("extraImages: [{from: 'oci:a', name: 'b:1'}]\nargs: {etcd: &a [x], kubelet: *a}")
	tag := regexp.MustCompile(`^\w[\w.-]{0,127}$`)
	f.Fuzz(func(t *testing.T, text string) {
		// These two keys read files, which the fuzzer is not to choose.
		if strings.Contains(text, "keyring") || strings.Contains(text, "addons") {
			return
		}
		if s, err := Parse([]byte(text), "."); err == nil && (!tag.MatchString(s.Tag()) || len(s.Components) == 0 || len(s.Archs) == 0) {
			t.Errorf("accepted a spec with the tag %q, components %v and platforms %v", s.Tag(), s.ComponentNames(), s.Archs)
		}
	})
}
