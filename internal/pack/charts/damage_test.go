package charts_test

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"hyperpack/internal/testkit/charttest"
)

func TestAHelmignoreHoldsOrIsRefused(t *testing.T) {
	const rules = "*.bak\nsecret.txt\n"
	p := newProject(t)
	p.writeChart(map[string]string{"templates/a.yaml": `{{ if .Files.Get "secret.txt" }}` + charttest.Pod("p", "leaked:1") + "{{ end }}", "secret.txt": "s"})
	p.wantEqual("images with no rules", images(p.pack("chart: shop")), "leaked:1")
	for _, text := range []string{rules, "secret.txt\r", "\ufeff" + strings.ReplaceAll(rules, "\n", "\r\n")} {
		p.write("shop/.helmignore", text)
		p.wantEqual("images", images(p.pack("chart: shop")), "")
	}
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(rules)
	p.must(err)
	for _, text := range []string{wide, strings.ReplaceAll(rules, "\n", "\r")} {
		p.write("shop/.helmignore", text)
		p.wantRefusal("chart: shop", "the files that it lists would be shipped")
	}
}

func TestADamagedArchiveIsRefused(t *testing.T) {
	p := newProject(t)
	whole := string(charttest.Running("db", "1.0.0", "a:1").Archive())
	end := len(whole)
	wrongSum := whole[:end-8] + "\x00\x00\x00\x00" + whole[end-4:]
	for _, archive := range []string{whole[:end/2], whole[:end-4], wrongSum} {
		p.write("db.tgz", archive)
		p.wantRefusal("chart: db.tgz", "db.tgz: the archive is cut short or damaged")
	}
	p.write("db.tgz", "<html>")
	p.wantRefusal("chart: db.tgz", "not compressed with gzip")
	p.write("db.tgz", whole+strings.Repeat("\x00", 512))
	p.wantEqual("the images of a padded archive", images(p.pack("chart: db.tgz")), "a:1")
	p.writeChart(nil)
	p.write("shop/charts/db.tgz", wrongSum)
	p.wantRefusal("chart: shop", "shop/charts/db.tgz: the archive is cut short or damaged")
}

func TestValuesThatHelmWouldDropAreRefused(t *testing.T) {
	p := newProject(t)
	p.writeChart(nil)
	for values, want := range map[string]string{
		"db: {host: a}\ndb: {port: 1}":                            `v.yaml: line 2: this key is on line 1 too`,
		"a: 1\n---\npassword: !abc":                               "line 3: a value starts with ! or &",
		"password: &abc":                                          "starts with ! or &",
		"db:\n\u00a0\u00a0host: a":                                "line 2: it has a no-break space",
		"a: " + strings.Repeat("[", 65) + strings.Repeat("]", 65): "more than 64 levels",
	} {
		p.write("v.yaml", values)
		p.wantRefusal("chart: shop, values: [v.yaml]", want)
	}
	p.write("v.yaml", "a: &a {b: '!c'}\nd: {<<: *a, b: !!str 1}\ne: [f, f]")
	p.wantEqual("values", string(p.pack("chart: shop, values: [v.yaml]").Values), "a:\n  b: '!c'\nd:\n  b: \"1\"\ne:\n- f\n- f\n")
}

func TestAChartIndentedWithNoBreakSpacesIsRefused(t *testing.T) {
	for _, name := range []string{"values.yaml", "templates/a.yaml"} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t)
			p.writeChart(map[string]string{name: "kind: ConfigMap\ndata:\n\u00a0\u00a0host: a\n"})
			p.wantRefusal("chart: shop", "shop/"+name+`: the key "host" has a no-break space`)
		})
	}
}
