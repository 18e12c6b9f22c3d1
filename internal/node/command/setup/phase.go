// Package setup turns a kube-env into a running node, in named phases. Each phase observes the
// machine, plans in a pure function, and leaves the doing to its actions.
package setup

import (
	"context"
	"slices"
	"time"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// want is what the node should become. Phases only read it.
type want struct {
	Request
	// Env is the kube-env as it was given.
	Env *kubeenv.Env
	// Plan is the node's servers and files. Its Settings have every default filled in.
	Plan *render.Plan
	// Node is the record that this run leaves, and Before that of the last run, or nil.
	Node, Before *state.Node
	Profile      desired.Profile
	Now          time.Time
	// Member is nil but on a control plane that is, or is to be, one of several.
	Member *state.Membership
	// Rotation is the node's part in a rotation of keys, as it stood when the run began.
	Rotation state.Rotation
	// dryRun and unwritten are the driver's. Phases go by the methods below.
	dryRun    bool
	unwritten []string
}

// willWrite reports whether an earlier phase has planned to write a file, and has not yet done so.
func (w *want) willWrite(path string) bool { return slices.Contains(w.unwritten, path) }

// waited reports whether the waits that earlier phases planned have taken place.
func (w *want) waited() bool { return !w.dryRun }

// readAsAdmin asks the API server until it answers. While nothing has waited for it, one try is enough, and may fail.
func (w *want) readAsAdmin(ctx context.Context, m *machine.Machine, read func(context.Context, *kube.Client) error) error {
	if w.waited() {
		return w.asAdmin(ctx, m, read)
	}
	glanceAsAdmin(ctx, m, read)
	return nil
}

// phase is one step of set-up.
type phase struct {
	name   string
	decide func(context.Context, *machine.Machine, *want) ([]machine.Action, error)
}

func observeNothing(context.Context, *machine.Machine, *want) (struct{}, error) {
	return struct{}{}, nil
}

// newPhase joins the two halves of a phase.
//
// observe changes nothing and returns plain data. It also runs in a dry run, when the earlier phases
// have not acted, so a runtime or an API server that does not answer is something seen, and no error.
//
// plan holds every decision and every refusal. On a node that is as wanted, it returns only waits.
func newPhase[Seen any](
	name string,
	observe func(context.Context, *machine.Machine, *want) (Seen, error),
	plan func(*want, Seen) ([]machine.Action, error),
) phase {
	return phase{name, func(ctx context.Context, m *machine.Machine, w *want) ([]machine.Action, error) {
		seen, err := observe(ctx, m, w)
		if err != nil {
			return nil, err
		}
		return plan(w, seen)
	}}
}
