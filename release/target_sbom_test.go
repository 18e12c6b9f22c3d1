package release_test

import (
	"testing"

	"hyperpack/internal/pack/sbom"
	"hyperpack/internal/testkit/debiantest"
	"hyperpack/internal/testkit/releasetest"
)

func TestEachSBOMListsWhatItsImageHolds(t *testing.T) {
	dist := releasetest.New(t, "components: [proxy, scheduler]\nimages: {kube-scheduler: {base: scratch}}").Build("sbom")
	for subject, want := range map[string]struct {
		programs []string
		packages int
	}{
		"kube-proxy":     {[]string{"hyperkube", "go-runner", "iptables-wrapper"}, len(checkSums(t, dist).Platforms[0].Packages)},
		"kube-scheduler": {[]string{"hyperkube", "go-runner"}, 0},
		"pause":          {[]string{"pause"}, 0},
		sbom.Programs:    {[]string{"hyperkube", "pause", "go-runner", "iptables-wrapper", "installer-stub"}, 0},
	} {
		claims, err := sbom.Read(readFile(t, dist, sbom.Path(subject, arch)))
		must(t, err)
		var programs []string
		for _, program := range claims.Programs {
			programs = append(programs, program.Name)
			wantEqual(t, program.Name+"'s first module", program.Modules[0].Path, "stdlib")
		}
		wantEqual(t, subject+"'s programs", programs, want.programs)
		wantEqual(t, subject+"'s packages", len(claims.Debian), want.packages)
		_, listed := claims.Debian[debiantest.BasePackages()[0].Name]
		wantEqual(t, subject+" has a package of the base", listed, subject == "kube-proxy")
	}
}
