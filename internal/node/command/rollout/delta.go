package rollout

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/release/feature"
	"hyperpack/internal/node/state"
)

func (r *run) hasDelta() bool {
	for _, b := range r.Bundles {
		if b.BaseID != "" {
			return true
		}
	}
	return false
}

// checkBases refuses a delta that any node cannot take. Only the node itself can tell whether its files are whole, so
// each gets the delta now, once the cheaper checks have passed on all.
func (r *run) checkBases(ctx context.Context, nodes []corev1.Node, all []inspected) error {
	for _, check := range []func(context.Context, string, inspected, state.RolloutBundle) error{r.hasBase, r.tryDelta} {
		for i, node := range nodes {
			if b := r.Bundles[all[i].current.Platform().Arch]; b.BaseID != "" && !r.isTarget(all[i].current) {
				if err := check(ctx, node.Name, all[i], b); err != nil {
					return fmt.Errorf("%s cannot take the delta, which needs %s: %w", node.Name, b.BaseName, err)
				}
			}
		}
	}
	return nil
}

func (r *run) hasBase(_ context.Context, node string, seen inspected, b state.RolloutBundle) error {
	has := fmt.Sprintf("it has %s (build %.8s)", seen.current.Release.Name(), seen.current.ID)
	switch lacks := seen.current.ID != b.BaseID && seen.previous.ID != b.BaseID; {
	case lacks && node == r.own.Name:
		return errors.New(has + "; also name the files that lead from there, or roll out the whole release")
	case lacks:
		return errors.New(has + "; first run `hyperkube node rollout --current`, or roll out the whole release")
	case !seen.features[feature.Deltas] && node != r.own.Name:
		return errors.New("its hyperkube is from before deltas; roll out the whole release")
	}
	return nil
}

func (r *run) tryDelta(ctx context.Context, node string, seen inspected, b state.RolloutBundle) error {
	if err := r.sendBundle(ctx, node, seen); err != nil {
		return err
	}
	flags := append(r.trustFlags(node), "--dry-run")
	if r.Signed && node != r.own.Name {
		if err := r.copy(ctx, r.reach(node), keysFile(r.Bundles), receivedKeys); err != nil {
			return err
		}
	}
	err := r.prepare(ctx, node, b, flags...)
	if errors.Is(err, errInstallFailed) {
		return errors.New("the reason is above. `hyperkube node export` on a node with that release writes a folder that repairs another")
	}
	return err
}

const receivedKeys = bundle.ReceivedDir + "/.trust.json"

// trustFlags have a node check a file by the rollout's keys, while it keeps its own.
func (r *run) trustFlags(node string) []string {
	switch {
	case !r.Signed:
		return nil
	case node == r.own.Name:
		return []string{"--trust=" + keysFile(r.Bundles)}
	}
	return []string{"--trust=" + receivedKeys}
}
