package release

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/pack/provenance"
)

// writeProvenance adds the envelope, which neither the index nor the sums list, so that signing it
// changes no other file. Without a key it keeps the signatures that the same statement already has.
func (b *build) writeProvenance(out sink, envelope *provenance.Envelope) error {
	data, err := os.ReadFile(filepath.Join(b.options.OutDir, artefact.Provenance))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// Either sign tells that the file is hyperpack's, should it or the index be damaged.
	if b.out.Previous != nil && b.out.Previous.Provenance != "" {
		b.out.Claim(artefact.Provenance)
	}
	if before, err := provenance.Open(data); err == nil {
		if _, err := before.Statement(); err == nil {
			b.out.Claim(artefact.Provenance)
		}
		if before.Digest() == envelope.Digest() {
			envelope.Signatures = append(envelope.Signatures, before.Signatures...)
		}
	}
	if b.signKey != nil {
		if err := envelope.Sign(b.signKey); err != nil {
			return err
		}
	}
	if data, err = envelope.Encode(); err != nil {
		return err
	}
	return out.add(fstree.File(artefact.Provenance, 0o644, fstree.Bytes(data)))
}
