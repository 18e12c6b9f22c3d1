package condition

import (
	"context"

	"hyperpack/internal/node/product/volumes"
)

func probeVolumes(ctx context.Context, s *Subject) Finding {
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
