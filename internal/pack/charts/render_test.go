package charts_test

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"hyperpack/internal/model/minor"
	"hyperpack/internal/testkit/charttest"
)

func (p *project) writeChart(files map[string]string) {
	charttest.Chart{Name: "shop", Version: "1.0.0", Files: files}.Write(p.t, p.path("shop"))
}

func when(condition, image string) string {
	return "{{ if " + condition + " }}\n---\n" + charttest.Pod("p", image) + "{{ end }}\n"
}

func TestRenderingSeesTheClusterOfASite(t *testing.T) {
	p := newProject(t)
	p.writeChart(map[string]string{
		"crds/db.yaml":        "{kind: CustomResourceDefinition, spec: {group: example.com, names: {kind: DB}, versions: [{name: v1}]}}",
		"templates/NOTES.txt": "Try example.com/notes:v1.0: it is not YAML: at all",
		"templates/all.yaml": when(`.Release.IsUpgrade`, "upgrade:1") + when(`.Release.IsInstall`, "{{ .Release.Namespace }}:1") +
			when(`.Capabilities.APIVersions.Has "example.com/v1/DB"`, "crd:1") + when(`.Capabilities.APIVersions.Has "apps/v1/Deployment"`, "kind:1") +
			when(`.Capabilities.APIVersions.Has "policy/v1beta1"`, "removed:1") + when("true", "kubectl:{{ .Capabilities.KubeVersion.Version }}"),
	})
	p.wantEqual("images", images(p.pack("chart: shop, namespace: web")), "crd:1 kind:1 kubectl:"+minor.Default+" upgrade:1 web:1")
}

func TestChanceDecidesNoImage(t *testing.T) {
	p := newProject(t)
	p.writeChart(map[string]string{
		"values.yaml": "tags: {a: 1, b: 2, c: 3, d: 4, e: 5, f: 6}",
		"templates/a.yaml": charttest.Pod("p", `a:{{ randAlphaNum 8 }}{{ randInt 0 999 }}{{ uuidv4 }}{{ now | date "150405.000000" }}`+
			`{{ keys .Values.tags | join "" }}{{ values .Values.tags | join "" }}{{ shuffle "abcdefgh" }}`),
	})
	p.wantEqual("the second build", p.pack("chart: shop"), p.pack("chart: shop"))
}

func TestValuesAreMergedHoweverTheyWereSaved(t *testing.T) {
	p := newProject(t)
	p.writeChart(map[string]string{"values.yaml": "image: {name: a, tag: '1'}", "templates/a.yaml": charttest.Pod("p", "{{ .Values.image.name }}:{{ .Values.image.tag }}")})
	p.write("one.yaml", "\ufeff# A comment.\r\nimage:\r\n  name: b\r\n  tag: '2'\r\nanswer: 'no'\r\ncount: 1000000\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("image: {tag: '3.10'}\ngone: null\n")
	p.must(err)
	p.write("two.yaml", wide)
	p.write("empty.yaml", "")
	packed := p.pack("chart: shop, values: [one.yaml, two.yaml, empty.yaml]")
	p.wantEqual("images", images(packed), "b:3.10")
	p.wantEqual("values", string(packed.Values), "answer: \"no\"\ncount: 1000000\ngone: null\nimage:\n  name: b\n  tag: \"3.10\"\n")
}

func TestASitesValuesDoNotStopTheBuild(t *testing.T) {
	const pod = "\n---\n{kind: Pod, spec: {containers: [{image: 'a:1'}]}}"
	for name, c := range map[string]struct{ schema, values, template, warning string }{
		"required":           {template: `a: {{ required "give it" .Values.password | b64enc }}`},
		"a required mapping": {template: `a: "{{ range $k, $v := required "give them" .Values.users }}{{ $k }}{{ end }}"`},
		"fail":               {template: `{{ if not .Values.host }}{{ fail "set host" }}{{ end }}`, warning: `"set host"`},
		"the schema's, nested": {
			schema: `{"required": ["db", "hosts"], "$defs": {"text": {"type": "string", "pattern": "^x"}}, "properties": {"hosts": {"type": "array"},
				"db": {"type": "object", "required": ["password", "port"], "properties": {"password": {"$ref": "#/$defs/text"}, "port": {"type": "integer"}}}}}`,
			template: `a: {{ .Values.db.password | b64enc }}{{ add .Values.db.port 1 }}{{ len .Values.hosts }}`,
		},
		"empty defaults": {
			schema: `{"required": ["host", "key"], "properties": {"host": {"minLength": 1}, "key": {"type": "string"}}}`,
			values: "host: ''\nkey:\n", template: `a: {{ .Values.key | b64enc }}`,
		},
		"one of two":        {schema: `{"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}`},
		"a schema far away": {schema: `{"$ref": "https://127.0.0.1:1/schema.json"}`, warning: "refers to https://127.0.0.1:1/schema.json"},
		"an image":          {template: charttest.Pod("p", `{{ required "give it" .Values.image }}`), warning: "a value that each site gives"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t)
			files := map[string]string{"values.yaml": c.values, "templates/a.yaml": c.template + pod}
			if c.schema != "" {
				files["values.schema.json"] = c.schema
			}
			p.writeChart(files)
			packed := p.pack("chart: shop")
			p.wantEqual("images and shipped values", images(packed)+" "+string(packed.Values), "a:1 {}\n")
			if got := strings.Join(packed.Warnings, "\n"); !strings.Contains(got, c.warning) || c.warning == "" && got != "" {
				t.Errorf("got the warnings %q, want %q", got, c.warning)
			}
		})
	}
}

func TestTheVendorsValuesMustFitTheSchema(t *testing.T) {
	p := newProject(t)
	p.writeChart(map[string]string{
		"values.schema.json":   `{"additionalProperties": false, "required": ["host"], "properties": {"host": {}, "db": {}, "replicas": {"type": "integer"}}}`,
		"charts/db/Chart.yaml": "{apiVersion: v2, name: db, version: 1.0.0}", "charts/db/values.schema.json": `{"properties": {"size": {"maximum": 3}}}`,
	})
	for values, want := range map[string]string{"replicas: two": "/replicas", "replicsa: 2": "replicsa", "db: {size: 4}": "schema of db"} {
		p.write("v.yaml", values)
		p.wantRefusal("chart: shop, values: [v.yaml]", want)
	}
	p.write("v.yaml", "replicas: 2")
	p.pack("chart: shop, values: [v.yaml]")
}

func TestAnExampleStandsForASite(t *testing.T) {
	p := newProject(t)
	p.writeChart(map[string]string{"templates/a.yaml": charttest.Pod("p", "a:{{ .Values.site.edition }}")})
	p.wantRefusal("chart: shop", "under exampleValues")
	p.write("small.yaml", "site: {edition: small}")
	p.write("large.yaml", "site: {edition: large}")
	packed := p.pack("chart: shop, exampleValues: [small.yaml, large.yaml]")
	p.wantEqual("images and shipped values", images(packed)+" "+string(packed.Values), "a:large a:small {}\n")
}

func TestAStringThatHelmWouldChangeIsRefused(t *testing.T) {
	p := newProject(t)
	const head, changed = "kind: Job\nargs:\n", "- >\n  curl \\\n    --flag\n"
	for _, text := range []string{head + changed, "a: b\n---\n" + head + "- >+\n  text\n\n", "{{ if .Release.IsUpgrade }}" + head + changed + "{{ end }}"} {
		p.writeChart(map[string]string{"templates/a.yaml": text})
		p.wantRefusal("chart: shop", "shop/templates/a.yaml: Helm would change the text that starts with")
	}
	p.writeChart(map[string]string{
		"templates/a.yaml":    head + "- >\n  one\n  two\n\n  three\n- |\n\n  curl \\\n    --flag\n",
		"templates/test.yaml": "metadata: {annotations: {helm.sh/hook: test}}\n" + head + changed,
		"templates/crd.yaml":  "kind: CustomResourceDefinition\ndescription: >\n  One of:\n    a or b\n",
		"crds/a.yaml":         head + changed,
	})
	p.pack("chart: shop")
}
