package sbom

import (
	"bytes"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	spdxjson "github.com/spdx/tools-golang/json"
	"github.com/spdx/tools-golang/spdx"
	"github.com/spdx/tools-golang/spdxlib"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/licenses"
	"hyperpack/internal/testkit/treetest"
)

func TestEveryChangeIsShown(t *testing.T) {
	release := &releaseinfo.Release{Version: "v1.37.2+a", Changes: treetest.Changes()}
	on := Platform{Release: release, Arch: "amd64", ModuleTerms: map[string]licenses.Terms{"example.com/local": {All: []string{"MIT"}}}}
	data, err := on.ForPrograms([]Program{
		{Name: "hyperkube", SHA256: sum, Modules: treetest.ChangedModules()}, {Name: "pause", SHA256: sum}, {Name: "tool", SHA256: sum},
	})
	if err != nil {
		t.Fatal(err)
	}
	document, err := spdxjson.Read(bytes.NewReader(data))
	if err == nil {
		err = spdxlib.ValidateDocument(document)
	}
	if err != nil {
		t.Fatal(err)
	}
	byID, notes := map[spdx.ElementID]*spdx.Package{}, map[string]string{}
	for _, p := range document.Packages {
		byID[p.PackageSPDXIdentifier], notes[p.PackageName] = p, p.PackageLicenseDeclared+" "+p.PackageComment
	}
	var got []string
	for _, r := range document.Relationships {
		if r.Relationship == "CONTAINS" || r.Relationship == "PATCH_APPLIED" {
			got = append(got, byID[r.RefA.ElementRefID].PackageName+" "+r.Relationship+" "+byID[r.RefB.ElementRefID].PackageName)
		}
	}
	if diff := cmp.Diff([]string{
		"hyperkube CONTAINS fix.patch", "fix.patch PATCH_APPLIED k8s.io/kubernetes", "fix.patch PATCH_APPLIED example.com/fork",
		"hyperkube CONTAINS example.com/local", "hyperkube CONTAINS hello", "hyperkube CONTAINS Go Cryptographic Module", "tool CONTAINS tool",
	}, got); diff != "" {
		t.Error(diff)
	}
	for name, want := range map[string]string{
		"golang.org/x/net": "where Kubernetes pins v0.57.0", "example.com/fork": "example.com/forked is taken from",
		"example.com/local": "MIT example.com/local is taken from a folder",
	} {
		if !strings.Contains(notes[name], want) {
			t.Errorf("%s has the note %q", name, notes[name])
		}
	}
	claims, err := Read(data)
	if diff := cmp.Diff(Changes(release, "hyperkube"), claims.Changes["hyperkube"]); err != nil || diff != "" || len(claims.Changes["tool"]) != 1 {
		t.Error(err, diff, claims.Changes)
	}
}
