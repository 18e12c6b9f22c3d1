package push_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"

	"hyperpack/internal/lib/fetch"
	"hyperpack/internal/pack/provenance"
	"hyperpack/internal/testkit/registrytest"
	"hyperpack/internal/testkit/releasetest"
	"hyperpack/internal/testkit/vulntest"
	"hyperpack/internal/tools/audit"
	"hyperpack/internal/tools/audit/openvex"
	"hyperpack/internal/tools/audit/vulndb"
	"hyperpack/internal/tools/push"
)

func TestVEXIsAttachedOnlyToItsOwnImages(t *testing.T) {
	const spec = "platforms: [linux/amd64, linux/arm64]\ncomponents: [proxy]\ncompression: zstd\n"
	p, server := releasetest.New(t, spec), registrytest.New(t)
	options := optionsFor(server, p.Build("oci"))
	db := vulntest.Write(t, t.TempDir(), vulntest.Advisory("GO-2026-0001", vulndb.Stdlib, "", "net/http"))
	report := must(audit.Release(t.Context(), audit.Options{
		Dir: options.Dir, DB: must(vulndb.Open(t.Context(), db, fetch.Client{})), ScratchDir: t.TempDir(),
	}))
	options.VEX, options.NoReferrers = p.Path("vex.json"), true
	must(0, must(openvex.New(report, "Acme", time.Now())).Write(options.VEX, nil))
	for _, tag := range must(push.Push(t.Context(), options)).Tags {
		statement := attached(must(name.NewTag(tag.Reference)).Context().Digest(tag.Digest.String()))[provenance.PayloadType]
		for platform, manifest := range tag.Manifests {
			if !strings.Contains(statement, manifest.Encoded()) || !strings.Contains(statement, "not_affected") {
				t.Errorf("%s on %s has the statement %s", tag.Reference, platform, statement)
			}
		}
	}

	p.SetSpec(spec + "suffix: next")
	next := optionsFor(server, p.Build("oci"))
	next.VEX = options.VEX
	wantRefusal(t, server, next, "is of another kube-proxy")
	must(0, os.WriteFile(next.VEX, []byte("{}"), 0o644))
	wantRefusal(t, server, next, "not an OpenVEX document")
}
