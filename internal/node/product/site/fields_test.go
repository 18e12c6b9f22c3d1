package site

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/manifest"
)

func TestAnAddonTakesTheSitesValues(t *testing.T) {
	decode := func(fields string) object {
		objects, err := manifest.Decode([]byte("apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n" + fields))
		if err != nil {
			t.Fatal(err)
		}
		decoded, err := decodeObject(objects[0])
		if err != nil {
			t.Fatal(err)
		}
		return decoded
	}
	for name, test := range map[string]struct{ addon, site, owned, want string }{
		"a field, and none that only the site has": {
			"spec: {replicas: 1, paused: false}", "spec: {replicas: 3, more: 1}", "f:spec: {f:replicas: {}, f:more: {}}", "spec: {replicas: 3, paused: false}",
		},
		"a list that is owned whole": {"rules: [{host: a}, {host: b}]", "rules: [{host: c}]", "f:rules: {}", "rules: [{host: c}]"},
		"one item of a list": {
			"env: [{name: a, value: x}, {name: b, value: x}]", "env: [{name: b, value: z}]",
			`f:env: {'k:{"name":"b"}': {.: {}, f:name: {}, f:value: {}}}`, "env: [{name: a, value: x}, {name: b, value: z}]",
		},
		"a port whose protocol is left out": {
			"ports: [{port: 53, name: a}, {port: 53, protocol: UDP, name: b}]", "ports: [{port: 53, protocol: UDP, name: c}]",
			`f:ports: {'k:{"port":53,"protocol":"UDP"}': {f:name: {}}}`, "ports: [{port: 53, name: a}, {port: 53, protocol: UDP, name: c}]",
		},
		"an empty selector, but no other empty map": {
			"resources: {a: b}\npodSelector: {a: b}", "resources: {}\npodSelector: {}", "f:resources: {}\nf:podSelector: {}", "resources: {a: b}\npodSelector: {}",
		},
		"a Secret's value in either form": {"stringData: {a: x, b: x}", "data: {a: eg==}", "f:data: {f:a: {}}", "data: {a: eg==, b: eA==}"},
	} {
		var owned fieldSet
		if err := yaml.Unmarshal([]byte(test.owned), &owned); err != nil {
			t.Fatal(err)
		}
		if difference := cmp.Diff(decode(test.want), owned.overlay(decode(test.addon), decode(test.site))); difference != "" {
			t.Errorf("%s: %s", name, difference)
		}
	}
}

func TestAnyFileNameGivesAFieldManager(t *testing.T) {
	for _, name := range []string{"addons.d/a b.yaml", "addons.d/" + strings.Repeat("a", 200), "addons.d/a\nb", "addons.d/\xff"} {
		if got := (layer{name: name}).manager(); len(got) > 128 || strings.Contains(got, "\n") || !utf8.ValidString(got) || !strings.HasPrefix(got, "hyperkube/") {
			t.Errorf("%q gives %q", name, got)
		}
	}
}
