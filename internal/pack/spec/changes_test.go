package spec

import (
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"hyperpack/internal/pack/compile"
)

// sourcesDir returns a folder with a patch, and the module a.test/m in m/.
func sourcesDir(t *testing.T) string {
	dir := t.TempDir()
	if err := os.CopyFS(dir, fstest.MapFS{
		"patches/1.patch": {Data: []byte("--- a/pkg/a.go\n+++ b/pkg/a.go\n@@ -1 +1 @@\n-a\n+b\n")},
		"notes.txt":       {Data: []byte("no diff")},
		"go.mod":          {Data: []byte("module a.test/outer\n")},
		"m/go.mod":        {Data: []byte("module a.test/m\r\n")},
	}); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestChanges(t *testing.T) {
	dir := sourcesDir(t)
	s, err := Parse([]byte(`suffix: acme
fips: True
patches: [patches/]
modules:
  a.test/m: m
  a.test/version: 1.2.3
  a.test/same: a.test/same@v2.0.0+incompatible
  a.test/forked/v2: b.test/fork/v2@v2.0.1
`), dir)
	if err != nil {
		t.Fatal(err)
	}
	hash, err := compile.HashFolder(sourcesDir(t) + "/m")
	want := map[string]compile.Override{
		"a.test/m": {Dir: dir + "/m", Hash: hash}, "a.test/version": {Version: "v1.2.3"},
		"a.test/same": {Version: "v2.0.0+incompatible"}, "a.test/forked/v2": {Fork: "b.test/fork/v2", Version: "v2.0.1"},
	}
	if got := s.Changes; err != nil || !got.FIPS || len(got.Patches) != 1 || !reflect.DeepEqual(got.Modules, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestFixesChangeNoCompile(t *testing.T) {
	dir := sourcesDir(t)
	var keys []string
	for _, entry := range []string{"", ", {file: ./patches/1.patch, fixes: [ghsa-3WGM-2gw2-vh5m, cve-2026-1234]}"} {
		s, err := Parse([]byte("suffix: acme\npatches: [patches/"+entry+"]"), dir)
		if err != nil {
			t.Fatal(err)
		}
		key, err := json.Marshal(s.Changes)
		if keys = append(keys, string(key)); err != nil || keys[0] != string(key) {
			t.Errorf("the compile's cache keys are %s, %v", keys, err)
		}
		if got := strings.Join(s.Changes.Patches[0].Fixes, " "); entry != "" && got != "CVE-2026-1234 GHSA-3wgm-2gw2-vh5m" {
			t.Errorf("got %s", got)
		}
	}
}

func TestBadChangesAreRefused(t *testing.T) {
	dir := sourcesDir(t)
	for text, want := range map[string]string{
		"fips: true":                                     "suffix: acme.1",
		"patches: [patches]":                             "suffix: acme.1",
		"modules: {a.test/m: v1.0.0}":                    "suffix: acme.1",
		"fips: v1.0.0":                                   "line 1: expected true or false",
		"patches: patches/":                              "expected a list",
		"patches:\n- patches\n- notes.txt":               "line 3: " + dir + "/notes.txt: it holds no unified diff",
		"patches: ['https://a.test/1.patch']":            "save the patch",
		"patches: [{fixes: [CVE-2026-1234]}]":            "not a file or a folder",
		"patches: [{file: patches, fixes: [2026-1234]}]": "not an advisory's ID",
		"modules:\n  a.test/m:":                          "line 2: modules: a.test/m needs a version",
		"modules: {a.test/m: latest}":                    "not a full version",
		"modules: {a.test/m: v1.2}":                      "not a full version",
		"modules: {a.test/m: b.test/m@main}":             "go list -m b.test/m@COMMIT",
		"modules: {a.test/m: v2.0.0}":                    "should be v0 or v1",
		"modules: {a.test/m: b.test/m}":                  "a folder with a go.mod",
		"modules: {a.test/other: m}":                     `of the module "a.test/m"`,
		"modules: {a.test/outer: .}":                     "holds the spec",
		"modules: {'a.test/m => x': v1.0.0}":             "malformed module path",
		"modules: {k8s.io/kubernetes: v1.37.1}":          "change it with patches",
		"modules: {a.test/m: m, a.test/m: ./m/ }":        "duplicate key",
	} {
		if _, err := Parse([]byte(text), dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave the error %v, want one that says %q", text, err, want)
		}
	}
}
