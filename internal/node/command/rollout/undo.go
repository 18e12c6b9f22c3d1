package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// A rollback makes the release that it leaves the previous one. After a failed rollout that would offer the failed
// release to `--back`, and lose the good one. So the previous slot is kept, in hard links, and put back afterwards.
// Both scripts take installed.PreviousDir and installed.OlderDir, and are safe to repeat.
var (
	keepPrevious = script{"keep-previous", `rm -rf "$2" "$2.new"
if [ -d "$1" ]; then cp -al "$1" "$2.new"; else mkdir "$2.new"; fi
sync -f "$2.new"; mv "$2.new" "$2"`}
	restorePrevious = script{"restore-previous", `[ -d "$2" ] || exit 0
rm -rf "$1"; rmdir "$2" 2>/dev/null || mv "$2" "$1"; sync -f "${1%/*}"`}
)

const undoTries = 3

// undo takes the nodes back that this rollout has changed, and adds to its failure how the cluster is left.
// The nodes themselves show which those are, so it can follow any interruption.
func (r *run) undo(ctx context.Context, failure error) error {
	if ctx.Err() != nil {
		return failure
	}
	if r.Stage == state.RolloutCharts && r.KeepNodes {
		return fmt.Errorf("%w; the nodes stay on it, since the product was down before the rollout", failure)
	}
	seen, err := r.observe(ctx)
	if err := errors.Join(err, r.enter(state.RolloutUndo)); err != nil {
		return errors.Join(failure, err)
	}
	r.m.Notef("%v\ntaking the nodes back from %s", failure, r.Name)
	var runs, stuck []string
	for _, node := range r.backOrder(seen) {
		name, err := r.undoNode(ctx, node)
		// A node that lost power on its way back may be on either release.
		for tries := 1; errors.Is(err, errRestarted) && tries < undoTries; tries++ {
			name, err = r.undoNode(ctx, node)
		}
		if err != nil {
			stuck = append(stuck, fmt.Sprintf("%s did not go back: %v", node.Name, err))
		} else if !slices.Contains(runs, name) {
			runs = append(runs, name)
		}
	}
	if len(stuck) > 0 {
		return fmt.Errorf("%w\n%s\nFix that, then roll out the file of the release that you want", failure, strings.Join(stuck, "\n"))
	}
	return fmt.Errorf("%w\nThe charts are as they were before the rollout, and the nodes run %s", failure, strings.Join(runs, " or "))
}

// undoNode returns the name of the release that the node is left on.
func (r *run) undoNode(ctx context.Context, node corev1.Node) (name string, err error) {
	err = r.on(ctx, node.Name, func(h host) error {
		seen, err := r.awaitInstall(ctx, node.Name)
		if err != nil {
			return err
		}
		if name = seen.current.Release.Name(); !seen.changed {
			return nil
		}
		if r.isTarget(seen.current) {
			if seen.previous.Release == nil {
				return errors.New("its previous release has been removed")
			}
			if steps, _ := state.MinorSteps(seen.previous.Release.Kubernetes, r.Kubernetes); steps != 0 {
				r.say(node.Name)("stays on " + name + ", since a node does not go back a minor version")
				return nil
			}
			if err := r.runJob(ctx, node.Name, r.rollbackCommand(node.Name)); err != nil {
				return err
			}
			name = seen.previous.Release.Name()
		}
		_, err = r.script(ctx, h, restorePrevious, installed.PreviousDir, installed.OlderDir)
		return err
	})
	return name, err
}

// awaitInstall inspects a node once its install has ended. One that lost power ends with the node's set-up at boot.
func (r *run) awaitInstall(ctx context.Context, node string) (seen inspected, err error) {
	h := r.reach(node)
	if err := r.patient(r.installOn(h)).resume(ctx, r.say(node)); errors.Is(err, errUnseen) {
		return seen, err
	}
	err = r.m.Poll(ctx, r.Timeout, func(context.Context) (err error) {
		if seen, err = r.inspect(ctx, h); err != nil {
			return machine.Permanent(err)
		} else if seen.onTrial {
			return errors.New("an install there was interrupted; run `hyperkube node configure` there")
		}
		return nil
	})
	return seen, err
}
