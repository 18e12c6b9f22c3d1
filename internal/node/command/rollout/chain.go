package rollout

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/release/feature"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// checkSteps refuses a step that no cluster could take from the one before.
func checkSteps(steps []bundle.Step) error {
	for i := 1; i < len(steps); i++ {
		from, to := steps[i-1].Files[0].Release, steps[i].Files[0].Release
		switch minors, err := state.MinorSteps(from.Kubernetes, to.Kubernetes); {
		case err != nil:
			return err
		case minors > 1:
			return fmt.Errorf("no node was changed: from %s, %s skips a minor version; also name a file of each one between", from.Name(), to.Name())
		case minors < 0:
			return fmt.Errorf("no node was changed: %s comes after %s, and a rollout does not go back a minor version", to.Name(), from.Name())
		}
	}
	return nil
}

// releaseOf reads what keep has stored of a step.
func releaseOf(m *machine.Machine, step state.RolloutStep) (*releaseinfo.Release, error) {
	for _, b := range step.Bundles {
		return releaseinfo.Read(m.Path(b.Dir()))
	}
	return nil, fmt.Errorf("%s has a step with no file", state.RolloutFile.Path)
}

// laterReleases returns the release of each step after this one.
func (r *run) laterReleases() (releases []*releaseinfo.Release, _ error) {
	for _, step := range r.Later {
		release, err := releaseOf(r.m, step)
		if err != nil {
			return nil, err
		}
		releases = append(releases, release)
	}
	return releases, nil
}

// checkLater refuses to skip a node that a later step would leave too far behind.
func (r *run) checkLater(seen cluster) error {
	later, err := r.laterReleases()
	if err != nil {
		return err
	}
	seen.nodes = slices.DeleteFunc(slices.Clone(seen.nodes), func(node corev1.Node) bool { return !r.skips(node) })
	for _, release := range later {
		if err := (Request{Kubernetes: release.Kubernetes, Skip: r.Skip}).checkVersions(seen); err != nil {
			return err
		}
	}
	return nil
}

// checkRuntimes refuses a node whose container runtime is too old for the release, or for that of a later step.
func (r *run) checkRuntimes(nodes []corev1.Node) error {
	later, err := r.laterReleases()
	if err != nil {
		return err
	}
	releases := slices.DeleteFunc(slices.Collect(maps.Values(r.releases)), func(r *releaseinfo.Release) bool { return r == nil })
	releases = append(releases, later...)
	for _, node := range nodes {
		for _, release := range releases {
			if err := state.CheckRuntime(release, node.Status.NodeInfo.ContainerRuntimeVersion); err != nil {
				return fmt.Errorf("%s: %w", node.Name, err)
			}
		}
	}
	return nil
}

// passed reports whether an earlier run has ended this step and begun the next, on a control plane that goes before this one.
func (r *run) passed(ctx context.Context, seen cluster) (bool, error) {
	if len(r.Later) == 0 || r.Stage != "" {
		return false, nil
	}
	if own, err := r.inspect(ctx, r.reach(seen.own)); err != nil || !r.isTarget(own.current) {
		return false, err
	}
	for _, node := range seen.nodes {
		if !seen.isControlPlane(node) || r.skips(node) {
			continue
		}
		other, err := r.inspect(ctx, r.reach(node.Name))
		if err != nil {
			return false, fmt.Errorf("%s: %w", node.Name, err)
		} else if slices.Contains(ids(r.Later[0].Bundles), other.current.ID) {
			return true, nil
		}
	}
	return false, nil
}

// advance makes the next step the request.
func (r *run) advance() error {
	step := r.Later[0]
	release, err := releaseOf(r.m, step)
	if err != nil {
		return err
	}
	current, err := installed.InUse(r.m)
	if err != nil {
		return err
	}
	next := Request{
		Bundles: step.Bundles, Signed: step.Signed, Later: r.Later[1:], Values: r.Values, DryRun: r.DryRun,
		Program: "/" + installtree.Binary, Skip: r.Skip, Timeout: r.Timeout, DrainTimeout: r.DrainTimeout,
	}
	next.aimAt(release, current.Release)
	return state.RolloutFile.Write(r.m, (*state.Rollout)(&next))
}

// describeSteps is the result of a dry run.
func (r *run) describeSteps() (string, error) {
	later, err := r.laterReleases()
	if err != nil {
		return "", err
	}
	names := []string{r.Name}
	for _, release := range later {
		names = append(names, release.Name())
	}
	r.Later = nil
	return "would roll out " + strings.Join(names, ", then "), nil
}

// workAll is the rollout's unit. Each later step is taken by the program that is then installed, if that knows of steps.
func workAll(ctx context.Context, m *machine.Machine, report func(string)) error {
	for {
		request, _ := state.RolloutFile.Read(m) // Work says what is wrong with it.
		result, err := Work(ctx, m)
		if err != nil {
			return err
		}
		if report(result); len(request.Later) == 0 || !state.RolloutFile.Exists(m) {
			return nil
		}
		// After a stop, the next Work only tidies up.
		program := m.Path(installtree.Binary)
		if has, _ := feature.Ask(ctx, m, program); has[feature.Deltas] && ctx.Err() == nil {
			err := syscall.Exec(program, []string{program, "node", "rollout", "--" + WorkFlag}, os.Environ())
			m.Notef("warning: %s cannot take over: %v", program, err)
		}
	}
}
