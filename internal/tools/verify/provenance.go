package verify

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/lock"
	"hyperpack/internal/pack/provenance"
)

// hasProvenance is false for the releases of a hyperpack that wrote none.
func (v *verifier) hasProvenance() bool { return v.release != nil && v.release.Provenance != "" }

// checkProvenance holds the provenance against the index, which has its digest and so lends it the
// signature of SHA256SUMS.
func (v *verifier) checkProvenance() {
	const name = artefact.Provenance
	data, ok := v.folder.read(name)
	if !ok {
		return
	}
	envelope, err := provenance.Open(data)
	switch {
	case err != nil:
		v.folder.fail(name, "%v", err)
		return
	case envelope.Digest() != v.release.Provenance:
		v.folder.fail(name, "the SHA-256 of its statement is not the one in %s", releaseinfo.FileName)
		return
	case v.Key == nil:
	case len(envelope.Signatures) == 0:
		v.note("%s has no signature of its own, so only %s vouches for it", name, checksums.SignatureName)
	case !envelope.SignedBy(v.Key):
		v.folder.fail(name, "its signature is damaged, or was made with another key")
	}
	if countItems(envelope.Payload) > maxItems {
		v.folder.fail(name, "its statement has more than %d items, which is the limit", maxItems)
	} else if statement, err := envelope.Statement(); err != nil {
		v.folder.fail(name, "%v", err)
	} else {
		v.checkStatement(statement)
	}
}

func (v *verifier) checkStatement(have *provenance.Statement) {
	const name = artefact.Provenance
	want := provenance.New(v.release, &lock.Lock{})
	v.folder.sameSet(name, "the subject", describeSubjects(have), describeSubjects(want))
	definition := have.Predicate.Definition
	// The statement may name more than the index does: what only the lock knew.
	for _, dependency := range want.Predicate.Definition.Dependencies {
		if !slices.ContainsFunc(definition.Dependencies, func(r provenance.Resource) bool { return r.Covers(dependency) }) {
			v.folder.fail(name, "it lacks %s, as %s records it", cmp.Or(dependency.Name, dependency.URI), releaseinfo.FileName)
		}
	}
	stated, _ := json.Marshal(definition.Parameters)
	if recorded, _ := json.Marshal(want.Predicate.Definition.Parameters); !bytes.Equal(stated, recorded) {
		v.folder.fail(name, "its parameters are not those that %s records", releaseinfo.FileName)
	}
}

func describeSubjects(s *provenance.Statement) []string {
	var all []string
	for _, subject := range s.Subjects {
		all = append(all, subject.Name+" sha256:"+subject.Digest["sha256"])
	}
	return all
}
