package check

import (
	"context"
	"strings"

	"hyperpack/internal/node/condition/preflight"
	"hyperpack/internal/node/etcd/members"
)

// members judges a cluster of several control planes by how many it can lose.
func (s subject) members(ctx context.Context) finding {
	summary := members.Summarise(ctx, s.Machine)
	if summary == nil {
		return finding{}
	}
	if detail, remedy, _ := strings.Cut(summary.Problem, "; "); detail != "" {
		return preflight.Failure(detail, remedy)
	}
	for _, row := range summary.Members {
		switch {
		case row.Problem != "":
			return preflight.Warning(row.Name+" "+row.Problem+": "+summary.Line(), "start it, or run `hyperkube node remove "+row.Name+"`")
		case row.Role == "learner":
			return preflight.Warning(row.Name+" has not finished joining", "run `hyperkube node configure` there")
		}
	}
	if len(summary.Members) == 2 {
		return preflight.Warning("with two control planes the cluster stops when either does", "join a third")
	}
	return preflight.Passed("%s", summary.Line())
}
