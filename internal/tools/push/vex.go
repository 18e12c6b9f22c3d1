package push

import (
	"fmt"
	"maps"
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
		repo, described := item.tag.Context(), attestation.Subjects[item.Top.Digest.String()] != ""
		// Two releases may share some images, such as pause.
		if !described && item.own != "" && slices.Contains(slices.Collect(maps.Values(attestation.Subjects)), item.own) {
			return nil, fmt.Errorf("%s is of another %s than this release's; write it again with `hyperpack audit %s --vex %[1]s`",
				options.VEX, item.own, options.Dir)
		}
		if described && !slices.ContainsFunc(all, func(a attachment) bool { return a.repo == repo && a.subject.Digest == item.Top.Digest }) {
			all = append(all, attachment{*vex, repo, item.Top.Descriptor})
		}
	}
	return all, nil
}
