package sbom

import (
	"bytes"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	spdxjson "github.com/spdx/tools-golang/json"
	"github.com/spdx/tools-golang/spdxlib"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/debian"
	"hyperpack/internal/pack/licenses"
)

var sum = strings.Repeat("a", 64)

func sample() Image {
	stdlib := releaseinfo.Module{Path: "stdlib", Version: "go1.26.8"}
	return Image{
		Image: releaseinfo.Image{Name: "etcd", Tags: []string{"example.com/k8s/etcd:v1.37.2_a"}, ID: "sha256:" + strings.Repeat("b", 64), Digest: "sha256:" + sum},
		Programs: []Program{
			{Name: "hyperkube", SHA256: sum, Modules: []releaseinfo.Module{stdlib, {Path: "example.com/a_b", Version: "v2.0.0+incompatible"}, {Path: "example.com/a-b", Version: "v2.0.0+incompatible"}}},
			{Name: "go-runner", SHA256: sum, Modules: []releaseinfo.Module{stdlib}},
		},
		Debian: []debian.Package{
			{Name: "base-files", Version: "13.8+deb13u1", Arch: "ppc64el", Source: "base-files", SourceVersion: "13.8+deb13u1", SHA256: sum},
			{Name: "libstdc++6", Version: "1:14-1+b1", Arch: "ppc64el", Source: "gcc-14", SourceVersion: "1:14-1", SHA256: sum},
		},
	}
}

func encode(t testing.TB, img Image) []byte {
	release := &releaseinfo.Release{Version: "v1.37.2+a", Tag: "v1.37.2_a", Registry: "example.com/k8s", Created: time.Unix(0, 0)}
	data, err := Platform{
		Release: release, Arch: "ppc64le",
		ModuleTerms: map[string]licenses.Terms{"stdlib": {All: []string{"BSD-3-Clause"}}},
		PackageTerms: map[string]licenses.Terms{
			"base-files": {All: []string{"GPL-2.0-only OR MIT", "LicenseRef-a"}, Texts: map[string]string{"LicenseRef-a": "Be kind."}},
			"libstdc++6": {All: []string{"LicenseRef-a"}, Texts: map[string]string{"LicenseRef-a": "Be kind."}},
		},
	}.ForImage(img)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestSPDXsOwnLibraryReadsIt(t *testing.T) {
	document, err := spdxjson.Read(bytes.NewReader(encode(t, sample())))
	if err == nil {
		err = spdxlib.ValidateDocument(document)
	}
	if err != nil {
		t.Fatal(err)
	}
	var purls, declared []string
	ids := map[string]bool{}
	for _, p := range document.Packages {
		id := string(p.PackageSPDXIdentifier)
		if ids[id] || !regexp.MustCompile(`^[A-Za-z0-9.-]+$`).MatchString(id) {
			t.Errorf("the ID %q is repeated or invalid", id)
		}
		ids[id] = true
		for _, reference := range p.PackageExternalReferences {
			purls = append(purls, reference.Locator)
			declared = append(declared, p.PackageLicenseDeclared)
		}
	}
	if diff := cmp.Diff([]string{
		"pkg:oci/etcd@sha256%3A" + sum + "?arch=ppc64le&repository_url=example.com%2Fk8s%2Fetcd&tag=v1.37.2_a",
		"pkg:golang/stdlib@1.26.8",
		"pkg:golang/example.com/a_b@v2.0.0%2Bincompatible",
		"pkg:golang/example.com/a-b@v2.0.0%2Bincompatible",
		"pkg:deb/debian/base-files@13.8%2Bdeb13u1?arch=ppc64el&distro=debian-13",
		"pkg:deb/debian/libstdc%2B%2B6@1%3A14-1%2Bb1?arch=ppc64el&distro=debian-13&upstream=gcc-14%401%3A14-1",
	}, purls); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{
		"", "BSD-3-Clause", "NOASSERTION", "NOASSERTION", "(GPL-2.0-only OR MIT) AND LicenseRef-a", "LicenseRef-a",
	}, declared); diff != "" {
		t.Error(diff)
	}
	if other := document.OtherLicenses; len(other) != 1 || other[0].ExtractedText != "Be kind." {
		t.Errorf("the quoted licences are %+v", other)
	}
}

func TestTheNamespaceFollowsTheContent(t *testing.T) {
	namespace := func(img Image) string { return string(regexp.MustCompile(`https://spdx.org/\S+`).Find(encode(t, img))) }
	same, changed := sample(), sample()
	changed.Debian[1].Version = "2"
	if namespace(sample()) != namespace(same) || namespace(sample()) == namespace(changed) {
		t.Errorf("got %s and %s", namespace(sample()), namespace(changed))
	}
}

func TestReadGivesBackWhatWasWritten(t *testing.T) {
	img := sample()
	claims, err := Read(encode(t, img))
	want := &Claims{Image: img.Tags[0], ImageID: img.ID, Programs: img.Programs, Changes: map[string][]string{},
		Debian: map[string]string{"base-files": "13.8+deb13u1", "libstdc++6": "1:14-1+b1"}}
	if diff := cmp.Diff(want, claims); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(encode(f, sample()))
	f.Fuzz(func(t *testing.T, data []byte) {
		if claims, err := Read(data); (claims == nil) == (err == nil) {
			t.Errorf("got %v and %v", claims, err)
		}
	})
}
