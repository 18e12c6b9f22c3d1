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

// syftFinds returns the Debian packages, with their sources, and the published Go modules that a syft command lists.
func syftFinds(t *testing.T, args ...string) (debs, modules []string) {
	t.Helper()
	var found struct {
		Artifacts []struct{ Name, Version, Type, PURL string }
	}
	must(t, json.Unmarshal([]byte(offline(t, slices.Concat([]string{"syft"}, args, []string{"--output", "syft-json"})...)), &found))
	for _, p := range found.Artifacts {
		switch {
		case p.Type == "deb":
			_, upstream, _ := strings.Cut(p.PURL, "upstream=")
			debs = append(debs, p.Name+" "+p.Version+" "+upstream)
		// hyperpack's own code is no published module; the SBOM has it as the programs.
		case p.Type == "go-module" && !strings.HasPrefix(p.Name, "hyperpack") && p.Name != "./packager":
			modules = append(modules, p.Name+" "+p.Version)
		}
	}
	slices.Sort(debs)
	slices.Sort(modules)
	return debs, slices.Compact(modules)
}

func TestSyftAgreesWithTheSBOM(t *testing.T) {
	t.Parallel()
	archive := filepath.Join(dist(t), releaseinfo.BinDir(runtime.GOARCH), "kube-proxy.tar")
	debs, modules := syftFinds(t, "scan", "--from", "docker-archive", archive, "--override-default-catalogers", "dpkg-db-cataloger,go-module-binary-cataloger")
	ourDebs, ourModules := syftFinds(t, "convert", filepath.Join(dist(t), sbom.Path("kube-proxy", runtime.GOARCH)))
	if diff := cmp.Diff([][]string{debs, modules}, [][]string{ourDebs, ourModules}); diff != "" {
		t.Errorf("syft's findings in the image (-) and our SBOM (+) differ:\n%s", diff)
	}
	if !slices.Contains(modules, "k8s.io/kubernetes "+readRelease(t, dist(t)).Kubernetes) ||
		!slices.ContainsFunc(debs, func(deb string) bool { return strings.HasPrefix(deb, "iptables ") }) {
		t.Errorf("Kubernetes or iptables is not among %v and %v", modules, debs)
	}
	t.Logf("both have %d Debian packages and %d Go modules", len(debs), len(modules))
}

func TestEverySBOMIsValidSPDX(t *testing.T) {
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
