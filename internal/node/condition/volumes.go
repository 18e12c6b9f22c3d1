package condition

import (
	"context"
	"strings"

	"hyperpack/internal/node/product/volumecopy"
	"hyperpack/internal/node/product/volumes"
	"hyperpack/internal/node/state"
)

func probeVolumes(ctx context.Context, s *Subject) Finding {
	switch pending, err := volumecopy.Pending(s.Machine); {
	case err != nil:
		return warning(causeAndRemedy(err))
	case len(pending) > 0:
		return failure(strings.Join(pending, ". "), "to give that up, remove "+state.RestoringVolumesFile.Path+" and "+state.SpoolDir)
	}
	switch survey, err := volumes.Look(ctx, s.Machine, s.Node); {
	case err != nil:
		// Other conditions say why the API does not answer.
	case len(survey.Missing) > 0:
		return failure("pods wait for the missing folder of "+volumes.Join(survey.Missing), volumes.MissingRemedy)
	case len(survey.Stranded) > 0:
		return warning("the cluster no longer has the node of "+volumes.Join(survey.Stranded), volumes.StrandedRemedy)
	case len(survey.Present) > 0:
		return passed("%d on this node, each with its folder", len(survey.Present))
	}
	return Finding{}
}
