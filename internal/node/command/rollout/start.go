package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"time"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

const (
	// WorkFlag is the flag of `hyperkube node rollout` by which its unit calls Work.
	WorkFlag    = "work"
	rolloutUnit = "hyperkube-rollout"
	// startLock is held from the look for a rollout until the unit of this one is there.
	startLock machine.Lock = "/run/hyperkube/rollout.lock"
)

func rolloutJob(m *machine.Machine) job {
	return job{m: m, host: local{m}, unit: rolloutUnit, interval: time.Second, silence: 10 * time.Second}
}

func controls(j job) string {
	return fmt.Sprintf("`tail -f %s` follows it, and `systemctl stop %s` stops it", j.log(), j.unit)
}

// Check refuses a node that cannot roll out now.
func Check(ctx context.Context, m *machine.Machine) error {
	if _, err := controlPlane(m); err != nil {
		return err
	}
	j := rolloutJob(m)
	now, _, err := j.look(ctx, 0)
	if err == nil && now.runs() {
		return errors.New("a rollout is under way; " + controls(j))
	}
	return err
}

func controlPlane(m *machine.Machine) (*state.Node, error) {
	node, err := state.Read(m)
	switch {
	case err != nil:
		return nil, err
	case !node.ControlPlane:
		return nil, errors.New("this node is a worker; run this on a control-plane node")
	case desired.ProfileOf(node).ByKubeadm:
		return nil, errors.New("kubeadm manages this cluster; run `hyperkube node install` and `kubeadm upgrade` on each node")
	}
	return node, nil
}

// Source is what a rollout installs. With no steps, it goes back to this node's previous release.
type Source struct {
	Steps  []bundle.Step
	Values values.Set
}

// Start keeps the source where the rollout finds it, fills it into the request, and starts the rollout's unit.
func Start(ctx context.Context, m *machine.Machine, request Request, source Source) error {
	held, err := m.TryLock(startLock)
	if errors.Is(err, machine.ErrLocked) {
		return errors.New("another rollout is starting")
	} else if err != nil {
		return err
	}
	defer held.Close()
	if err := Check(ctx, m); err != nil {
		return err
	}
	if err := request.aim(m, source); err != nil {
		return err
	}
	if err := request.keepAll(m, source); err != nil {
		tidy(m)
		return err
	}
	return startUnit(ctx, m, (*state.Rollout)(&request))
}

// aim fills in the release to go to.
func (q *Request) aim(m *machine.Machine, source Source) error {
	store, err := installed.Open(m.Root)
	if err != nil {
		return err
	}
	defer store.Close()
	current, err := store.Current()
	if err != nil {
		return err
	}
	if q.Back = len(source.Steps) == 0; !q.Back {
		q.aimAt(source.Steps[0].Files[0].Release, current.Release)
		return cmp.Or(checkSteps(source.Steps), cmdutil.CheckValuesFor(source.Steps[len(source.Steps)-1].Files[0].Release, source.Values))
	}
	previous, err := store.Previous()
	if errors.Is(err, installed.ErrEmpty) {
		return errors.New("this node has no previous release; roll out the file of the release that you want")
	} else if err != nil {
		return err
	}
	q.Bundles = map[string]state.RolloutBundle{previous.Platform().Arch: {ID: previous.ID}}
	if q.aimAt(previous.Release, current.Release); q.RestoreVolumes && !q.Charts {
		return errors.New("the previous release has no charts; go back without --restore-volumes, and then run `hyperkube node restore --volumes FILE`")
	}
	return cmdutil.CheckValuesFor(previous.Release, source.Values)
}

func (q *Request) aimAt(release, current *releaseinfo.Release) {
	q.Name, q.Tag, q.Kubernetes, q.Charts = release.Name(), release.Tag, release.Kubernetes, len(release.Charts) > 0
	q.SameCharts = q.Charts && reflect.DeepEqual(release.Charts, current.Charts)
}

func (q *Request) keepAll(m *machine.Machine, source Source) error {
	// A rollout that was killed has left its files.
	if err := errors.Join(os.RemoveAll(m.Path(state.OutgoingDir)), os.MkdirAll(m.Path(state.OutgoingDir), 0o700)); err != nil {
		return err
	}
	q.Values = source.Values.Charts()
	for chart, given := range source.Values {
		if _, err := m.WriteFile(valuesFile(chart), given.Text, 0o600); err != nil {
			return err
		}
	}
	for i, step := range source.Steps {
		kept, err := keepStep(m, step)
		if err != nil {
			return err
		} else if i == 0 {
			q.Bundles, q.Signed = kept.Bundles, kept.Signed
		} else {
			q.Later = append(q.Later, kept)
		}
	}
	// The request must not outlast a power cut that its files do not.
	return m.SyncDisk(state.OutgoingDir)
}

func keepStep(m *machine.Machine, step bundle.Step) (kept state.RolloutStep, err error) {
	kept = state.RolloutStep{Bundles: map[string]state.RolloutBundle{}, Signed: len(step.Policy.Keys) > 0}
	for _, b := range step.Files {
		if kept.Bundles[b.Platform().Arch], err = keep(m, b); err != nil {
			return kept, fmt.Errorf("copying %s to %s: %w", step.Name(), state.OutgoingDir, err)
		}
	}
	if kept.Signed {
		err = step.Policy.Write(m, keysFile(kept.Bundles))
	}
	if err == nil && len(step.Next.Keys) > 0 {
		err = step.Next.Write(m, nextKeysFile(kept.Bundles))
	}
	return kept, err
}

func startUnit(ctx context.Context, m *machine.Machine, request *state.Rollout) error {
	if err := state.RolloutFile.Write(m, request); err != nil {
		return err
	}
	j := rolloutJob(m)
	if _, err := j.run(ctx, clearJob); err != nil {
		return err
	}
	return j.start(ctx, request.Program, "node", "rollout", "--"+WorkFlag)
}

// Follow shows the progress of the rollout that Start began, and fails if that does.
func Follow(ctx context.Context, m *machine.Machine) error {
	j := rolloutJob(m)
	switch end, err := j.follow(ctx, func(line string) { m.Notef("%s", line) }); {
	case ctx.Err() != nil && end.runs():
		return errors.New("the rollout goes on without this terminal; " + controls(j))
	case err != nil:
		return err
	case end != succeeded:
		return errors.New("the rollout failed; its log is " + j.log())
	}
	return nil
}
