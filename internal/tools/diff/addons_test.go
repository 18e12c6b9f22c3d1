package diff_test

import (
	"encoding/json"
	"strings"
	"testing"

	"hyperpack/internal/testkit/releasetest"
)

func TestAddonsAreComparedWithoutTheirSecrets(t *testing.T) {
	build := func(target, shop, other string) string {
		p := releasetest.New(t, "")
		p.WriteFile("shop.yaml", []byte(shop))
		p.WriteFile("other.yaml", []byte("{apiVersion: v1, kind: Secret, metadata: {name: key}, data: {key: cGVyc2ltbW9u}}"))
		p.SetSpec("addons: {shop: shop.yaml, " + other + ": other.yaml}")
		return p.Build(target)
	}
	const shop = `{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}, data: {size: small}}
---
{apiVersion: v1, kind: Secret, metadata: {name: db, annotations: {copy: tangerine}}, stringData: {user: gooseberry, password: tangerine}}`
	// Only the target config writes the add-ons as files.
	for _, target := range []string{"bin", "config"} {
		report := compare(t, build(target, shop, "gone"), build(target, strings.NewReplacer("small", "large", "tangerine", "clementine").Replace(shop), "new"))
		var states []string
		for _, file := range report.Files {
			states = append(states, file.Path+" "+file.State)
		}
		if got := strings.Join(states, ", "); got != "manifests/addons/gone.yaml removed, manifests/addons/new.yaml added, manifests/addons/shop.yaml changed" {
			t.Fatalf("%s: %s", target, got)
		}
		for _, line := range []string{"\n-  size: small\n+  size: large\n", "\n+  password: (hidden, changed)\n", "\n   user: (hidden)\n"} {
			if !strings.Contains(report.Files[2].Patch, line) {
				t.Errorf("%q is not in\n%s", line, report.Files[2].Patch)
			}
		}
		all, _ := json.Marshal(report)
		for _, secret := range []string{"tangerine", "clementine", "gooseberry", "cGVyc2ltbW9u"} {
			if strings.Contains(string(all), secret) {
				t.Errorf("%s is in %s", secret, all)
			}
		}
	}
}
