package condition

import (
	"context"
	"errors"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/state"
)

// probeMembers judges a cluster of several control planes by how many it can lose.
func probeMembers(ctx context.Context, s *Subject) Finding {
	summary := members.Summarise(ctx, s.Machine)
	if summary == nil {
		return Finding{}
	}
	f := judgeMembers(summary)
	if f.Level == Fail && state.MoveFile.Exists(s.Machine) {
		f.Remedy = "this control plane has a new address, and looks for the others, so start them. If all have moved, put them on " +
			"one IPv4 subnet with UDP port 2380 open; or give them their old addresses again, and move one at a time"
	}
	if f.Members = summary; f.Level == Fail && s.isDown(component.Etcd) {
		// "servers" says why this member is down, which is the first cause.
		f.Level = Warn
	}
	return f
}

func judgeMembers(summary *members.Summary) Finding {
	if summary.Problem != "" {
		return failureOf(errors.New(summary.Problem), "start the other control planes")
	}
	for _, row := range summary.Members {
		switch {
		case row.Problem != "":
			return warning(row.Name+" "+row.Problem+": "+summary.Line(), "start it, or run `hyperkube node remove "+row.Name+"`")
		case row.Role == "learner":
			return warning(row.Name+" has not finished joining", "run `hyperkube node configure` there")
		}
	}
	if len(summary.Members) == 2 {
		return warning("with two control planes the cluster stops when either does", "join a third")
	}
	return passed("%s", summary.Line())
}
