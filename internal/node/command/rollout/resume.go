package rollout

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

var systemState = script{"system-state", "systemctl is-system-running || true"}

// Resume starts the unit for a rollout that was interrupted, if there is one and nothing is at work on it.
func Resume(ctx context.Context, m *machine.Machine) error {
	held, err := m.WaitForLock(ctx, startLock)
	if err != nil {
		return err
	}
	defer held.Close()
	j := rolloutJob(m)
	if now, _, err := j.look(ctx, 0); err != nil || now.runs() {
		return err
	}
	request, err := state.RolloutFile.Read(m)
	if err != nil || request == nil {
		return err
	}
	m.Notef("resuming the rollout of %s; %s", request.Name, controls(j))
	// The program that began it may be gone.
	request.Resumed, request.Program = true, "/"+installtree.Binary
	return startUnit(ctx, m, request)
}

// mustEnd reports whether a rollout has left work that no new one may begin on top of.
func mustEnd(stage state.RolloutStage) bool {
	return stage == state.RolloutCharts || stage == state.RolloutUndo
}

// enter records a stage before its work begins.
func (r *run) enter(stage state.RolloutStage) error {
	r.Stage = stage
	return state.RolloutFile.Write(r.m, (*state.Rollout)(&r.Request))
}

// awaitBoot waits for set-up, which undoes an install that lost power, and for the cluster's other control planes.
func (r *run) awaitBoot(ctx context.Context) error {
	const untilFixed = 365 * 24 * time.Hour
	r.m.Notef("resuming the rollout of %s, once the cluster is up", r.Name)
	// A set-up that is masked never ends.
	_ = r.m.Poll(ctx, r.Timeout, func(context.Context) error {
		if outcome, err := state.ReadOutcome(r.m); err != nil || outcome.Phase == "" || outcome.Phase == state.Running {
			return errors.New("set-up has not ended")
		}
		return nil
	})
	return r.m.Poll(ctx, untilFixed, func(context.Context) error {
		_, err := r.observe(ctx)
		return err
	})
}

// resumeCharts goes back: new charts that were never judged may be what keeps the product down.
func (r *run) resumeCharts(ctx context.Context) error {
	failure := fmt.Errorf("the rollout of %s was interrupted while it applied the charts", r.Name)
	r.m.Notef("taking the charts back from %s", r.Name)
	if err := r.m.Poll(ctx, patience, func(context.Context) error { return r.charts(ctx, "undo") }); err != nil {
		failure = fmt.Errorf("%w, and they did not go back; see `hyperkube node status`", failure)
	}
	return r.undo(ctx, failure)
}

// finish removes all that the rollout has made, unless it was stopped and is to be resumed, or goes on to a later step.
func (r *run) finish(ctx context.Context, failure error) error {
	stopped := ctx.Err() != nil
	if failure == nil && stopped && len(r.Later) > 0 {
		failure = fmt.Errorf("stopped after %s; run the same command again to go on", r.Name)
	} else if failure != nil {
		// A request that has ended goes on to its later steps, also after a power cut.
		r.Later = nil
	}
	if ctx = context.WithoutCancel(ctx); stopped {
		system, _ := local{r.m}.run(ctx, nil, systemState)
		if mustEnd(r.Stage) || strings.TrimSpace(system) == "stopping" {
			r.m.Notef("the rollout of %s is unfinished; it ends at the next boot, or with the next `hyperkube node rollout`", r.Name)
			return failure
		}
	} else if err := r.enter(state.RolloutEnded); err != nil {
		r.m.Notef("warning: %v", err)
	}
	for _, node := range slices.Sorted(maps.Keys(r.hosts)) {
		// If a stopped rollout is run again and fails, it must still know which nodes to take back.
		r.release(ctx, node, !stopped && !r.DryRun)
	}
	if failure == nil && len(r.Later) > 0 {
		if failure = r.advance(); failure == nil {
			return nil
		}
	}
	r.unlock(ctx)
	tidy(r.m)
	return failure
}
