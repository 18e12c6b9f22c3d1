package push

import (
	"fmt"
	"slices"

	"hyperpack/internal/tools/audit/openvex"
)

// vexAttachments puts the VEX document on the index of each image that it speaks of, where scanners look for it.
func vexAttachments(options Options, items []item) ([]attachment, error) {
	if options.VEX == "" {
		return nil, nil
	}
	attestation, err := openvex.ReadAttestation(options.VEX)
	if err != nil {
		return nil, err
	}
	vex, err := attested(options.VEX, attestation.Envelope, openvex.PredicateType)
	if err != nil {
		return nil, err
	}
	var all []attachment
	for _, item := range items {
		repo := item.tag.Context()
		if attestation.Subjects[item.Top.Digest.String()] != "" &&
			!slices.ContainsFunc(all, func(a attachment) bool { return a.repo == repo && a.subject.Digest == item.Top.Digest }) {
			all = append(all, attachment{*vex, repo, item.Top.Descriptor})
		}
	}
	if len(all) == 0 && len(attestation.Subjects) > 0 {
		return nil, fmt.Errorf("%s speaks of none of this release's images; write it again with `hyperpack audit %s --vex %[1]s`", options.VEX, options.Dir)
	}
	return all, nil
}
