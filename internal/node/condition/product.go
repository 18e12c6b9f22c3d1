package condition

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"hyperpack/internal/node/product/charts"
)

func probeProduct(ctx context.Context, s *Subject) Finding {
	switch status, err := charts.Observe(ctx, s.Machine); {
	case err != nil:
		return failureOf(err, "see `hyperkube helm list --all-namespaces`")
	case status.Problem != "":
		return failure(status.Problem, status.Remedy)
	case len(status.Warnings) > 0:
		cause, remedy := causeAndRemedy(errors.New(strings.Join(status.Warnings, ". ")))
		return warning(cause, cmp.Or(remedy, "see `hyperkube helm list --all-namespaces`"))
	case status.Detail != "":
		return passed("%s", status.Detail)
	}
	return Finding{}
}
