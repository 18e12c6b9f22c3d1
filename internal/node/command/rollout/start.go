package rollout

import (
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
	"hyperpack/internal/node/release/trust"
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

// Source is what a rollout installs. With no bundles, it goes back to this node's previous release.
type Source struct {
	Bundles []bundle.Opened
	// Policy is what the bundles were checked with.
	Policy trust.Policy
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
	if err := request.keepAll(ctx, m, source); err != nil {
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
	var release *releaseinfo.Release
	if q.Bundles, q.Back = (map[string]state.RolloutBundle{}), len(source.Bundles) == 0; q.Back {
		previous, err := store.Previous()
		if errors.Is(err, installed.ErrEmpty) {
			return errors.New("this node has no previous release; roll out the file of the release that you want")
		} else if err != nil {
			return err
		}
		release, q.Bundles[previous.Platform().Arch] = previous.Release, state.RolloutBundle{ID: previous.ID}
	} else {
		release = source.Bundles[0].Release
	}
	q.Name, q.Tag, q.Kubernetes, q.Charts = release.Name(), release.Tag, release.Kubernetes, len(release.Charts) > 0
	q.SameCharts = q.Charts && reflect.DeepEqual(release.Charts, current.Release.Charts)
	return cmdutil.CheckValuesFor(release, source.Values)
}

func (q *Request) keepAll(ctx context.Context, m *machine.Machine, source Source) (err error) {
	// A rollout that was killed has left its files.
	if err := errors.Join(os.RemoveAll(m.Path(state.OutgoingDir)), os.MkdirAll(m.Path(state.OutgoingDir), 0o700)); err != nil {
		return err
	}
	if q.Signed = len(source.Policy.Keys) > 0; q.Signed {
		if err := source.Policy.Write(m, keysFile); err != nil {
			return err
		}
	}
	if next := bundle.NextPolicy(source.Bundles); len(next.Keys) > 0 {
		if err := next.Write(m, nextKeysFile); err != nil {
			return err
		}
	}
	q.Values = source.Values.Charts()
	for chart, given := range source.Values {
		if _, err := m.WriteFile(valuesFile(chart), given.Text, 0o600); err != nil {
			return err
		}
	}
	for _, b := range source.Bundles {
		arch := b.Platform().Arch
		if _, twice := q.Bundles[arch]; twice || b.Release.Name() != q.Name {
			return fmt.Errorf("name one release's bundles, one for each architecture; %s for %s does not fit", b.Release.Name(), arch)
		}
		if q.Bundles[arch], err = keep(ctx, m, b); err != nil {
			return fmt.Errorf("copying the bundle to %s: %w", state.OutgoingDir, err)
		}
	}
	// The request must not outlast a power cut that its files do not.
	return m.SyncDisk(state.OutgoingDir)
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
