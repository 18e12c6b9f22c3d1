package check

import (
	"context"

	"hyperpack/internal/node/condition/preflight"
	"hyperpack/internal/node/product/volumes"
)

func (s subject) volumes(ctx context.Context) finding {
	if s.node == nil {
		return finding{}
	}
	switch survey, err := volumes.Look(ctx, s.Machine, s.node); {
	case err != nil:
		// Other checks say why the API does not answer.
	case len(survey.Missing) > 0:
		return preflight.Failure("pods wait for the missing folder of "+volumes.Join(survey.Missing), volumes.MissingRemedy)
	case len(survey.Stranded) > 0:
		return preflight.Warning("the cluster no longer has the node of "+volumes.Join(survey.Stranded), volumes.StrandedRemedy)
	case len(survey.Present) > 0:
		return preflight.Passed("%d on this node, each with its folder", len(survey.Present))
	}
	return finding{}
}
