package release_test

import (
	"testing"

	"hyperpack/internal/model/artefact"
	"hyperpack/internal/pack/provenance"
	"hyperpack/internal/testkit/releasetest"
)

func TestSigningTheProvenanceIsReproducibleAndChangesNoOtherFile(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, "")
	unsigned, key := snapshot(t, p.Build("config")), p.Sign()
	isSigned := func() bool {
		envelope, err := provenance.Open(readFile(t, p.Build("config"), artefact.Provenance))
		must(t, err)
		return envelope.SignedBy(key)
	}
	wantEqual(t, "signed with a key", isSigned(), true)
	signed := snapshot(t, p.Options.OutDir)
	p.Options.OutDir = t.TempDir()
	wantEqual(t, "in another folder", snapshot(t, p.Build("config"))[artefact.Provenance], signed[artefact.Provenance])
	delete(signed, "SHA256SUMS.sig")
	signed[artefact.Provenance] = unsigned[artefact.Provenance]
	wantEqual(t, "the other files", signed, unsigned)

	flipByte(t, p.Options.OutDir+"/"+artefact.Provenance)
	wantEqual(t, "signed after damage", isSigned(), true)
	p.Options.SignKey = ""
	wantEqual(t, "still signed with no key", isSigned(), true)
	p.SetSpec("revision: 2")
	wantEqual(t, "still signed after a change", isSigned(), false)
}
