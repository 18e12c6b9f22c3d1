// Package rollout upgrades every node of a cluster from one control-plane node, one at a time.
//
// The work is a transient unit of that node. It reaches each other node through a pod, as any administrator
// of the cluster can, and has the node's own `hyperkube node install` run there as another transient unit.
// What has been done is read from the nodes, so a rollout that was interrupted can go on, or back, from any point.
// A product's charts come last, and no node applies them while the rollout's Lease exists.
package rollout

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// patience is how long the cluster gets to answer, or to become healthy between two nodes.
const patience = 2 * time.Minute

// Request is what the command hands to its unit.
type Request state.Rollout

// run is one rollout.
type run struct {
	Request
	m   *machine.Machine
	own *state.Node
	// releases describes the bundles, by architecture.
	releases map[string]*releaseinfo.Release
	// hosts holds the nodes that have been reached and not yet released. sent says which have the bundle,
	// and unseen where an install may still be running.
	hosts        map[string]host
	sent, unseen map[string]bool
	// begun says that a node was found to run the release.
	begun bool
}

// Work carries out the request that Start has left, and returns a line that describes the result.
// If it succeeds and later steps remain, it leaves the next as the request.
func Work(ctx context.Context, m *machine.Machine) (_ string, err error) {
	request, err := state.RolloutFile.Read(m)
	if err != nil {
		return "", err
	} else if request == nil {
		return "", fmt.Errorf("%s holds no request; run `hyperkube node rollout BUNDLE`", state.RolloutFile.Path)
	}
	r := &run{
		Request: Request(*request), m: m, releases: keptReleases(m, request.Bundles),
		hosts: map[string]host{}, sent: map[string]bool{}, unseen: map[string]bool{},
	}
	if r.own, err = controlPlane(m); err != nil {
		return "", err
	}
	defer func() { err = r.finish(ctx, err) }()
	if r.Resumed {
		if err := r.awaitBoot(ctx); err != nil {
			return "", err
		}
	}
	// Until an earlier rollout's install has ended here, the API server may be down.
	if err := r.installOn(local{m}).resume(ctx, r.say(r.own.Name)); err != nil && !mustEnd(r.Stage) {
		return "", fmt.Errorf("%s: %w", r.own.Name, err)
	}
	if err := r.lock(ctx); err != nil {
		return "", err
	}
	switch r.Stage {
	case state.RolloutCharts:
		return "", r.resumeCharts(ctx)
	case state.RolloutUndo:
		return "", r.undo(ctx, fmt.Errorf("the rollout of %s failed, and was interrupted while it went back", r.Name))
	case state.RolloutEnded:
		seen, err := r.observe(ctx)
		for _, node := range r.backOrder(seen) {
			r.reach(node.Name)
		}
		return "the rollout of " + r.Name + " had already ended", err
	}
	return r.forward(ctx)
}

func (r *run) forward(ctx context.Context) (string, error) {
	if !r.DryRun {
		if err := r.resumeMarked(ctx); err != nil && !r.Resumed {
			return "", err
		}
	}
	seen, err := r.observe(ctx)
	if err != nil {
		return "", err
	}
	if passed, err := r.passed(ctx, seen); err != nil || passed {
		return "the cluster is already past " + r.Name, err
	}
	if steps, _ := state.MinorSteps(r.own.Kubernetes, r.Kubernetes); r.Back && r.Charts && steps < 0 {
		if r.DryRun {
			return "would take only the charts back to those of " + r.Name, nil
		}
		return "the charts are back at those of " + r.Name + "; the nodes stay, since they do not go back a minor version",
			r.applyCharts(ctx, "--release-dir="+installed.PreviousDir)
	}
	nodes, err := r.order(seen)
	if err := cmp.Or(err, r.checkLater(seen), r.checkRuntimes(nodes)); err != nil {
		return "", fmt.Errorf("no node was changed: %w", err)
	}
	if err = r.prepareAll(ctx, nodes); err == nil && r.DryRun {
		return r.describeSteps()
	} else if err == nil {
		err = r.upgradeAll(ctx, nodes)
	}
	if err == nil && r.Charts {
		err = r.applyCharts(ctx)
	}
	switch {
	case err != nil && r.Charts && r.Stage != "":
		return "", r.undo(ctx, err)
	case err != nil && r.Stage != "":
		return "", fmt.Errorf("%w\nRun the same command again to go on", err)
	case err != nil:
		return "", err
	case len(nodes) < len(seen.nodes):
		return "every node that was not skipped runs " + r.Name, nil
	}
	return "every node runs " + r.Name, nil
}

// prepareAll does what must be done on every node before the first is changed.
func (r *run) prepareAll(ctx context.Context, nodes []corev1.Node) error {
	if !r.Charts && !r.Back && !r.DryRun && !r.hasDelta() {
		return nil
	}
	// A node that is down is better named as such than waited for.
	if _, err := r.awaitHealth(ctx); err != nil {
		return err
	}
	all, err := r.survey(ctx, nodes)
	if err == nil {
		err = r.checkBases(ctx, nodes, all)
	}
	switch {
	case err != nil && r.Stage == "":
		return fmt.Errorf("no node was changed: %w", err)
	case err != nil || r.DryRun:
		return err
	}
	return r.bringImages(ctx, nodes, all)
}

func (r *run) upgradeAll(ctx context.Context, nodes []corev1.Node) error {
	for i, node := range nodes {
		r.m.Notef("[%d/%d] %s: %s", i+1, len(nodes), node.Name, r.Name)
		if err := r.upgrade(ctx, node); err != nil {
			return fmt.Errorf("stopped at %s, with %d of %d nodes on %s: %w", node.Name, i, len(nodes), r.Name, err)
		}
	}
	if err := r.awaitWorkloads(ctx, ""); err != nil {
		return fmt.Errorf("%d nodes run %s, but %w", len(nodes), r.Name, err)
	}
	return nil
}

// cluster is what a rollout has observed.
type cluster struct {
	// own is the name of the node that rolls out.
	own   string
	nodes []corev1.Node
	// members is empty for an outside etcd.
	members members.Roster
}

func (r *run) observe(ctx context.Context) (seen cluster, err error) {
	seen.own = r.own.Name
	err = r.asAdmin(ctx, func(ctx context.Context, admin *kube.Client) (err error) {
		if seen.nodes, err = admin.Nodes().All(ctx, metav1.ListOptions{}); err == nil && r.own.RunsEtcd() {
			seen.members, err = members.Survey(ctx, r.m)
		}
		return err
	})
	return seen, err
}

// asAdmin tries a request as the cluster's administrator until it succeeds, since servers restart meanwhile.
func (r *run) asAdmin(ctx context.Context, request func(context.Context, *kube.Client) error) error {
	return r.m.Poll(ctx, patience, func(ctx context.Context) error {
		return kube.As(r.m, pki.AdminKubeconfig(r.m), func(admin *kube.Client) error { return request(ctx, admin) })
	})
}

// awaitHealth returns when the cluster can spare a node.
func (r *run) awaitHealth(ctx context.Context) (seen cluster, err error) {
	var said bool
	err = r.m.Poll(ctx, patience, func(context.Context) (err error) {
		if seen, err = r.observe(ctx); err == nil {
			// Nodes may have joined since the last look.
			err = r.checkVersions(seen)
		}
		if err != nil {
			return machine.Permanent(err)
		}
		if err = r.checkHealth(seen); err != nil && !said {
			said = true
			r.m.Notef("waiting up to %s: %v", patience, err)
		}
		return err
	})
	return seen, err
}

// say returns what reports a node's progress.
func (r *run) say(node string) func(string) {
	return func(line string) { r.m.Notef("  %s: %s", node, line) }
}
