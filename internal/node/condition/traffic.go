package condition

import (
	"context"
	"strings"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/network/traffic"
)

// probeTraffic sends TCP with full-size packets to other nodes' pods.
func probeTraffic(ctx context.Context, s *Subject) Finding {
	if !s.runs(builtin.Network) {
		return Finding{}
	}
	// "built-ins" says why the agent cannot probe.
	results, _ := traffic.Probe(ctx, s.Machine)
	return judgeTraffic(results)
}

// judgeTraffic fails only if the fault may be this node's, which it is not once any other node is reached.
func judgeTraffic(results []traffic.Result) Finding {
	var reached []string
	var ours, theirs Finding
	for _, r := range results {
		switch {
		case r.Skipped != "":
		case r.Problem == "":
			reached = append(reached, r.Node)
		case r.Remote && theirs.Level == "":
			theirs = warning(r.Problem, r.Remedy)
		case !r.Remote && ours.Level == "":
			ours = failure(r.Problem, r.Remedy)
		}
	}
	switch {
	case ours.Level != "":
		if len(reached) > 0 {
			ours.Level = Warn
		}
		return ours
	case theirs.Level != "" || len(reached) == 0:
		return theirs
	}
	return passed("full-size TCP packets reach %s", strings.Join(reached, ", "))
}
