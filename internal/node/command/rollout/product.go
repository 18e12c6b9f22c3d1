package rollout

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/feature"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/remote"
	"hyperpack/internal/node/state"
)

func valuesFile(chart string) string { return state.OutgoingDir + "/values-" + chart + ".yaml" }

// valuesFlags are only for the last release, for which the site wrote its values.
func (r *run) valuesFlags() (flags []string) {
	if len(r.Later) > 0 {
		return nil
	}
	for _, chart := range r.Values {
		flags = append(flags, "--values="+chart+"="+r.m.Path(valuesFile(chart)))
	}
	return flags
}

// charts runs a verb of `hyperkube node charts` here. It takes the installed binary, since this one may have no Helm.
func (r *run) charts(ctx context.Context, args ...string) error {
	_, err := r.m.Programs.Run(ctx, machine.Command{
		Args: append([]string{"/" + installtree.Binary, "node", "charts"}, args...), Stderr: &newLines{say: r.say(r.Name)},
	})
	return err
}

// checkProduct refuses values that the new charts cannot run with. Set-up checks none while the Lease is held.
func (r *run) checkProduct(ctx context.Context) error {
	if r.SameCharts {
		_, err := r.m.Run(ctx, "/"+installtree.Binary, "node", "charts", "check")
		r.KeepNodes = err != nil
	}
	r.m.Notef("checking this site's settings and values against %s", r.Name)
	if !r.Back {
		return r.prepare(ctx, r.own.Name, r.Bundles[runtime.GOARCH], append(r.trustFlags(r.own.Name), r.valuesFlags()...)...)
	}
	dryRun := []string{installed.PreviousDir + "/hyperkube", "node", "configure", "--dry-run", "--release-dir=" + installed.PreviousDir}
	_, err := remote.RunQuoting(ctx, r.m, machine.Command{Args: append(dryRun, r.valuesFlags()...)})
	return err
}

// prepare has a node load the release's images, and stay on its own release.
func (r *run) prepare(ctx context.Context, node string, b state.RolloutBundle, flags ...string) error {
	command := append(r.installCommand(node, b), "--"+feature.Prepare)
	return r.runJob(ctx, node, append(command, flags...))
}

// survey inspects every node before the first is changed. Their pods start side by side.
func (r *run) survey(ctx context.Context, nodes []corev1.Node) ([]inspected, error) {
	for _, node := range nodes {
		if h, isOther := r.reach(node.Name).(other); isOther {
			_ = h.pod.Start(ctx) // The first script waits for the pod, and says why it does not run.
		}
	}
	all := make([]inspected, len(nodes))
	for i, node := range nodes {
		seen, err := r.inspect(ctx, r.reach(node.Name))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", node.Name, err)
		}
		if r.Back && !r.isTarget(seen.current) && !r.isTarget(seen.previous) {
			return nil, fmt.Errorf("%s does not have %s as its previous release; add --skip %[1]s, and afterwards run "+
				"`hyperkube node rollout --current`", node.Name, r.Name)
		}
		all[i], r.begun = seen, r.begun || r.isTarget(seen.current)
	}
	return all, nil
}

// bringImages loads the images on every node before any server restarts. Where none will, that is all that
// the nodes' installs do anyway.
func (r *run) bringImages(ctx context.Context, nodes []corev1.Node, all []inspected) error {
	if r.Back || !r.Charts || !slices.ContainsFunc(all, func(seen inspected) bool { return !r.isTarget(seen.current) && !r.keepsServers(seen) }) {
		return nil
	}
	if err := r.beforeFirstChange(ctx); err != nil {
		return err
	}
	r.m.Notef("bringing the images of %s to every node", r.Name)
	for i, node := range nodes {
		// This node has loaded them for its check. An older installer loads them at its turn, which is still before the charts.
		if node.Name == r.own.Name || r.isTarget(all[i].current) || !all[i].features[feature.Prepare] {
			continue
		}
		err := r.sendKeys(ctx, r.reach(node.Name), all[i])
		if err == nil {
			err = r.sendBundle(ctx, node.Name, all[i])
		}
		if err == nil {
			err = r.prepare(ctx, node.Name, r.Bundles[node.Status.NodeInfo.Architecture])
		}
		if err != nil {
			return fmt.Errorf("the images did not reach %s: %w", node.Name, err)
		}
	}
	return nil
}

// applyCharts is the last stage. If it fails, the charts are back at the version that ran before.
func (r *run) applyCharts(ctx context.Context, flags ...string) error {
	if err := r.enter(state.RolloutCharts); err != nil {
		return err
	}
	r.m.Notef("applying the charts of %s", r.Name)
	if r.RestoreVolumes {
		flags = append(flags, "--restore-volumes")
	}
	if r.charts(ctx, slices.Concat([]string{"apply", "--timeout=" + r.Timeout.String()}, r.valuesFlags(), flags)...) != nil {
		return errors.Join(context.Cause(ctx), fmt.Errorf("%s did not become ready, for the reason above", r.Name))
	}
	return nil
}
