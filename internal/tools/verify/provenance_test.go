package verify_test

import (
	"slices"
	"testing"

	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/provenance"
	"hyperpack/internal/testkit/releasetest"
	"hyperpack/internal/testkit/verifytest"
	"hyperpack/internal/tools/verify"
)

func TestProvenance(t *testing.T) {
	const name = artefact.Provenance
	p := releasetest.New(t, "components: [proxy]")
	key, dist := p.Sign(), p.Build("config", "image/proxy")
	open := func() *provenance.Envelope {
		envelope, err := provenance.Open(verifytest.NewCopy(t, dist).Read(name))
		must(t, err)
		return envelope
	}
	withKey := func(edit func(*provenance.Envelope)) *verify.Report {
		c, envelope := verifytest.NewCopy(t, dist), open()
		edit(envelope)
		encoded, err := envelope.Encode()
		must(t, err)
		c.Write(name, encoded)
		report, err := verify.Release(t.Context(), verify.Options{Dir: c.Dir, Key: key, ScratchDir: t.TempDir(), Progress: progress.Silent{}})
		must(t, err)
		return report
	}
	if report := withKey(func(*provenance.Envelope) {}); len(report.Problems)+len(report.Notes) > 0 {
		t.Errorf("a signed release got %+v", report)
	}
	if report := withKey(func(e *provenance.Envelope) { e.Signatures = nil }); len(report.Problems) > 0 || len(report.Notes) != 1 {
		t.Errorf("a release whose sums alone are signed got %+v", report)
	}
	wantProblem(t, withKey(func(e *provenance.Envelope) { e.Signatures[0].Sig[20] ^= 1 }), name, "its signature")
	wantProblem(t, withKey(func(e *provenance.Envelope) { e.Signatures, e.Payload = nil, append(e.Payload, ' ') }), name, "SHA-256")
	wantProblem(t, withKey(func(e *provenance.Envelope) { e.PayloadType = "text/plain" }), name, "not a DSSE envelope")

	for want, edit := range map[string]func(*provenance.Statement){
		"the subject":          func(s *provenance.Statement) { s.Subjects[0].Digest["sha256"] = "00" },
		"pkg:deb/debian/libc6": func(s *provenance.Statement) { s.Predicate.Definition.Dependencies = nil },
		"its parameters":       func(s *provenance.Statement) { s.Predicate.Definition.Parameters.FIPS = "v1.0.0" },
		"not SLSA v1":          func(s *provenance.Statement) { s.PredicateType = "other" },
	} {
		statement, err := open().Statement()
		must(t, err)
		edit(statement)
		c := verifytest.NewCopy(t, dist)
		c.Reseal(func(r *releaseinfo.Release) { r.Provenance = c.WriteProvenance(statement) })
		wantProblem(t, check(t, c.Dir), name, want)
	}

	c := verifytest.NewCopy(t, dist)
	c.Remove(name)
	wantProblem(t, check(t, c.Dir), name, "missing")
	// A release from before there was provenance names none.
	c.Reseal(func(r *releaseinfo.Release) { r.Provenance = "" })
	wantWhole(t, c.Dir)
}

func TestAnSBOMMustShowEveryPatch(t *testing.T) {
	c := verifytest.NewCopy(t, releasetest.New(t, "components: [kubectl]").Build("sbom"))
	c.Reseal(func(r *releaseinfo.Release) { r.Patches = []releaseinfo.Patch{{Name: "fix.patch", SHA256: "00"}} })
	if report := check(t, c.Dir); !slices.Contains(report.WrongFiles(), artefact.SBOM("programs", arch)) {
		t.Errorf("got %+v", report)
	}
}
