package rollout

import (
	"context"
	"errors"
	"fmt"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/condition"
	"hyperpack/internal/node/release/feature"
)

// checkNode prints the findings of the node's own release. It exits with 1 if one is a failure.
var checkNode = script{"check", "/" + installtree.Binary + " node check --json 2>/dev/null || true"}

// gate is one node's findings from before a change.
type gate struct {
	node   string
	before condition.Findings
}

func (r *run) findings(ctx context.Context, node string) (condition.Findings, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	output, err := r.reach(node).run(ctx, nil, checkNode)
	if err != nil {
		return nil, err
	}
	found, err := condition.ParseFindings(output)
	return found.ForGate(), err
}

// openGates judges the nodes that must not get worse when this one restarts: the node that rolls out, which
// sees the cluster from outside it, and the node itself if its installer is too old to do that.
func (r *run) openGates(ctx context.Context, node string, seen inspected) (gates []gate) {
	if node == r.own.Name {
		return nil
	}
	names := []string{r.own.Name}
	if !seen.features[feature.Gate] {
		names = append(names, node)
	}
	for _, name := range names {
		before, err := r.findings(ctx, name)
		if err != nil {
			r.say(name)(fmt.Sprintf("warning: it could not be checked first: %v", err))
			continue
		}
		for _, f := range before.Failures() {
			r.say(name)(fmt.Sprintf("warning: the check %s already fails: %s", f.Check, f.Detail))
		}
		gates = append(gates, gate{name, before})
	}
	return gates
}

// passGates returns when every condition that held before holds again.
func (r *run) passGates(ctx context.Context, gates []gate) error {
	for _, g := range gates {
		// The probes take longer than Poll allows a try.
		if err := r.m.Poll(ctx, patience, func(context.Context) error {
			after, err := r.findings(ctx, g.node)
			fresh, _ := after.Since(g.before)
			return errors.Join(err, fresh.Err())
		}); err != nil {
			return fmt.Errorf("a check that passed on %s before now fails: %w", g.node, err)
		}
	}
	return nil
}
