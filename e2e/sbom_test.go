//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/github/go-spdx/v2/spdxexp"
	"github.com/google/go-cmp/cmp"
	spdxjson "github.com/spdx/tools-golang/json"
	"github.com/spdx/tools-golang/spdxlib"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/sbom"
)

// offline runs a program where there is no network.
func offline(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, "unshare", append([]string{"--net", "env", "HOME=" + t.TempDir(), "SYFT_CHECK_FOR_APP_UPDATE=false"}, args...)...)
}

// findings is what a syft command lists: Debian packages with their sources, and published Go modules.
type findings struct {
	debs, modules []string
	// licences holds, by name, the licences that syft takes for SPDX expressions.
	licences map[string][]string
}

func syftFinds(t *testing.T, args ...string) findings {
	t.Helper()
	var report struct {
		Artifacts []struct {
			Name, Version, Type, PURL string
			Licenses                  []struct{ SPDXExpression string }
		}
	}
	must(t, json.Unmarshal([]byte(offline(t, slices.Concat([]string{"syft"}, args, []string{"--output", "syft-json"})...)), &report))
	found := findings{licences: map[string][]string{}}
	for _, p := range report.Artifacts {
		switch {
		case p.Type == "deb":
			_, upstream, _ := strings.Cut(p.PURL, "upstream=")
			found.debs = append(found.debs, p.Name+" "+p.Version+" "+upstream)
		// hyperpack's own code is no published module; the SBOM has it as the programs.
		case p.Type == "go-module" && !strings.HasPrefix(p.Name, "hyperpack") && p.Name != "./packager":
			found.modules = append(found.modules, p.Name+" "+p.Version)
		}
		for _, licence := range p.Licenses {
			if licence.SPDXExpression != "" {
				found.licences[p.Name] = append(found.licences[p.Name], licence.SPDXExpression)
			}
		}
	}
	slices.Sort(found.debs)
	slices.Sort(found.modules)
	found.modules = slices.Compact(found.modules)
	return found
}

// wantLicences requires a valid expression for everything in our SBOM, with each licence that syft
// itself finds in the image's machine-readable copyright files.
func wantLicences(t *testing.T, scanned, ours findings) {
	t.Helper()
	compared := 0
	for _, entry := range slices.Concat(ours.debs, ours.modules) {
		name, _, _ := strings.Cut(entry, " ")
		stated, err := spdxexp.ExtractLicenses(strings.Join(ours.licences[name], " AND "))
		if err != nil {
			t.Errorf("syft reads the licences of %s as %q: %v", name, ours.licences[name], err)
		}
		for _, id := range scanned.licences[name] {
			// syft goes by names alone, and the same GNU licence has several.
			if family := strings.TrimSuffix(strings.TrimSuffix(id, "-only"), "-or-later"); !strings.Contains(strings.Join(stated, " "), family) {
				t.Errorf("syft finds %s in %s, and the SBOM says %q", id, name, stated)
			}
			compared++
		}
	}
	for name, want := range map[string]string{
		// Kubernetes links forks of Go's own packages. BusyBox's copyright file is prose.
		"k8s.io/kubernetes": "Apache-2.0 AND BSD-3-Clause", "stdlib": "BSD-3-Clause", "busybox": "GPL-2.0-only",
	} {
		if got := ours.licences[name]; !slices.Equal(got, []string{want}) || compared == 0 {
			t.Errorf("%s has the licences %q, want %s; %d were compared", name, got, want, compared)
		}
	}
	t.Logf("%d licences that syft found itself are in the SBOM", compared)
}

func TestSyftAgreesWithTheSBOM(t *testing.T) {
	t.Parallel()
	archive := filepath.Join(dist(t), releaseinfo.BinDir(runtime.GOARCH), "kube-proxy.tar")
	scanned := syftFinds(t, "scan", "--from", "docker-archive", archive, "--override-default-catalogers", "dpkg-db-cataloger,go-module-binary-cataloger")
	ours := syftFinds(t, "convert", filepath.Join(dist(t), sbom.Path("kube-proxy", runtime.GOARCH)))
	wantLicences(t, scanned, ours)
	debs, modules := scanned.debs, scanned.modules
	if diff := cmp.Diff([][]string{debs, modules}, [][]string{ours.debs, ours.modules}); diff != "" {
		t.Errorf("syft's findings in the image (-) and our SBOM (+) differ:\n%s", diff)
	}
	if !slices.Contains(modules, "k8s.io/kubernetes "+readRelease(t, dist(t)).Kubernetes) ||
		!slices.ContainsFunc(debs, func(deb string) bool { return strings.HasPrefix(deb, "iptables ") }) {
		t.Errorf("Kubernetes or iptables is not among %v and %v", modules, debs)
	}
	t.Logf("both have %d Debian packages and %d Go modules", len(debs), len(modules))
}

func TestEverySBOMIsValidSPDX(t *testing.T) {
	t.Parallel()
	subjects := []string{sbom.Programs}
	for _, img := range readRelease(t, dist(t)).Platforms[0].Images {
		subjects = append(subjects, img.Name)
	}
	for _, subject := range subjects {
		data, err := os.ReadFile(filepath.Join(dist(t), sbom.Path(subject, runtime.GOARCH)))
		must(t, err)
		document, err := spdxjson.Read(bytes.NewReader(data))
		must(t, err)
		must(t, spdxlib.ValidateDocument(document))
		if described, err := spdxlib.GetDescribedPackageIDs(document); err != nil || len(described) == 0 {
			t.Errorf("the SBOM of %s describes nothing: %v", subject, err)
		}
	}
}
