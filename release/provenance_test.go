package release_test

import (
	"testing"

	"hyperpack/internal/pack/provenance"
	"hyperpack/internal/testkit/releasetest"
)

func TestSigningTheProvenanceIsReproducibleAndChangesNoOtherFile(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, "")
	unsigned, key := snapshot(t, p.Build("config")), p.Sign()
	isSigned := func() bool {
		envelope, err := provenance.Open(readFile(t, p.Build("config"), provenance.FileName))
		must(t, err)
		return envelope.SignedBy(key)
	}
	wantEqual(t, "signed with a key", isSigned(), true)
	signed := snapshot(t, p.Options.OutDir)
	p.Options.OutDir = t.TempDir()
	wantEqual(t, "in another folder", snapshot(t, p.Build("config"))[provenance.FileName], signed[provenance.FileName])
	delete(signed, "SHA256SUMS.sig")
	signed[provenance.FileName] = unsigned[provenance.FileName]
	wantEqual(t, "the other files", signed, unsigned)

	flipByte(t, p.Options.OutDir+"/"+provenance.FileName)
	wantEqual(t, "signed after damage", isSigned(), true)
	p.Options.SignKey = ""
	wantEqual(t, "still signed with no key", isSigned(), true)
	p.SetSpec("revision: 2")
	wantEqual(t, "still signed after a change", isSigned(), false)
}
